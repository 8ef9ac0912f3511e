"""The sizes of instance types, against botocore's list of them and moto's copy of EC2's."""

import botocore.session
import pytest
from moto.ec2.models.instance_types import INSTANCE_TYPES

from jobledger.domain.errors import BadInput
from jobledger.domain.job.work import Size
from jobledger.domain.pipeline.instances import size

#: SageMaker's, when the table was last checked. A later botocore's new family is refused by name.
FAMILIES = """
    c4 c5 c5n c6i c7i c7i-flex c8i c8i-flex g4dn g5 g6 g6e g7 g7e inf2 m4 m5 m6i m7i m7i-flex m8i
    m8i-flex p2 p3 p3dn p4d p4de p5 p5e p5en p6-b200 p6-b300 p6e-gb200 r5 r5d r6i r7i r8i r8i-flex
    t3 trn1 trn1n trn2"""


def test_every_type_that_a_step_can_name_has_the_size_that_ec2_gives():
    model = botocore.session.get_session().get_service_model("sagemaker")
    kinds = ("Processing", "Training", "Transform")
    offered = {name for kind in kinds for name in model.shape_for(f"{kind}InstanceType").enum}
    offered = {name for name in offered if name.split(".")[1] in FAMILIES.split()}
    ours = {name: size(name) for name in offered}
    theirs = {
        name: Size(
            it["VCpuInfo"]["DefaultVCpus"],
            it["MemoryInfo"]["SizeInMiB"] << 20,
            sum(each["Count"] for each in it.get("GpuInfo", {}).get("Gpus", ())),
        )
        for name in offered
        if (it := INSTANCE_TYPES.get(name.removeprefix("ml.")))
    }
    assert len(theirs) > 200
    assert {name: ours[name] for name in theirs} == theirs


@pytest.mark.parametrize("name", ["m5.large", "ml.p9.xlarge", "ml.g9.xlarge", "ml.m5.0xlarge"])
def test_an_unknown_type_is_not_guessed(name):
    with pytest.raises(BadInput, match=f"--instance {name}=TYPE"):
        size(name)
