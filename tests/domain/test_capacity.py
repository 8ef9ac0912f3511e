import pytest

from jobledger.domain.capacity import Resources
from jobledger.domain.job.state import Needs

NODE = Resources(8, 1000, 2)


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        *[({}, 8), ({"cpus": 3}, 2), ({"memory": 300}, 3), ({"gpus": 1}, 2)],
        *[({"cpus": 9}, 0), ({"memory": 1001}, 0), ({"gpus": 3}, 0)],
    ],
)
def test_the_scarcest_resource_decides_how_many_fit(fields, count):
    needs = Needs(**fields)
    assert NODE.room_for(needs) == count
    assert NODE.less(needs, count).room_for(needs) == 0
    assert (NODE.shortfall(needs) is None) == bool(count)
