import pytest

from jobledger.domain import matching
from jobledger.domain.capacity import Resources
from jobledger.domain.event import Fact
from jobledger.domain.job.events import Submitted
from jobledger.domain.job.ids import WHOLE
from jobledger.domain.job.spec import Array, Spec
from jobledger.domain.job.state import begin
from jobledger.domain.site.state import Site

NODE = Resources(8, 1000, 2)
SITE = Site("local", "local", NODE, ("ann",), None)


def job(number=1, at=0, owner="ann", **fields):
    return begin(number, WHOLE, Fact(at, Submitted(Spec(**fields), owner)))


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        *[({}, 8), ({"cpus": 3}, 2), ({"memory": 300}, 3), ({"gpus": 1}, 2)],
        *[({"cpus": 9}, 0), ({"memory": 1001}, 0), ({"gpus": 3}, 0)],
    ],
)
def test_the_scarcest_resource_decides_how_many_fit(fields, count):
    needs = job(**fields).needs
    assert NODE.room_for(needs) == count
    assert NODE.less(needs, count).room_for(needs) == 0
    assert (NODE.shortfall(needs) is None) == bool(count)


def test_candidates_are_those_that_could_run_by_priority_then_age_then_number():
    able = [job(4, 9, priority=1), job(3, 1), job(1, 2, sites=("far", "local")), job(2, 2)]
    unable = [job(cpus=9), job(owner="bob"), job(sites=("far",)), job(banned_sites=("local",))]
    assert matching.candidates([*unable, *reversed(able)], SITE, NODE) == able


def test_claiming_ahead_respects_throttles_and_spares_jobs_that_must_never_run_twice():
    throttled = job(array=Array.parse("1-99%5"))
    assert matching.allowance(job(), NODE, 10, 0) == 18
    assert matching.allowance(job(never_twice=True), NODE, 10, 0) == 8
    assert [matching.allowance(throttled, NODE, 10, active) for active in (0, 3, 6)] == [5, 2, 0]
