import pytest
from pydantic import ValidationError

from jobledger import JobSpec
from jobledger.domain.job import roles
from jobledger.domain.job.spec import Role, Spec

TENSORFLOW = {"framework": "tensorflow", "command": "true"}
PYTORCH = {"framework": "pytorch", "command": "true"}


def test_a_jobs_amounts_are_the_totals_of_its_roles():
    given = {"Worker": {"replicas": 3, "memory": "1gb", "gpus": 2}, "ps": {"cpus": 0.1}}
    spec = JobSpec(**TENSORFLOW, roles=given).to_spec()
    assert (spec.cpus, spec.memory, spec.gpus) == (4, 3 << 30, 6)
    assert [role.name for role in spec.roles] == ["worker", "ps"]
    assert roles.totals([Role("worker", 30, cpus=0.1)]) == (3, None, 0)


@pytest.mark.parametrize(
    ("names", "chief"), [("ps worker", "worker"), ("worker chief", "chief"), ("master", "master")]
)
def test_the_chief_does_not_depend_on_the_order_of_roles(names, chief):
    spec = roles.with_roles(Spec(), "tensorflow", [Role(name) for name in names.split()])
    assert roles.chief(spec).name == chief


@pytest.mark.parametrize(
    ("job", "problem"),
    [
        ({**TENSORFLOW, "roles": {"ps": {}}}, "needs a role named worker"),
        ({**TENSORFLOW, "roles": {"chief": {}, "master": {}}}, "not both"),
        ({**TENSORFLOW, "roles": {"worker": {}, "Worker": {}}}, "the same name"),
        ({**TENSORFLOW, "roles": {"worker": {"replicas": 0}}}, "replicas must be"),
        ({**TENSORFLOW, "roles": {"worker": {"env": {"a=b": "c"}}}}, "cannot be set"),
        ({**TENSORFLOW, "roles": {"worker": {}}, "cpus": 8}, "totals of its roles"),
        ({**PYTORCH, "roles": {"worker": {}}}, "needs a role named master"),
        ({**PYTORCH, "roles": {"master": {"replicas": 2}}}, "one replica"),
        ({**PYTORCH, "roles": {"master": {}, "ps": {}}}, "no role 'ps'"),
        ({"framework": "pytorch", "roles": {"master": {}}}, "nothing to run"),
        ({"command": "true", "roles": {"worker": {}}}, "needs a framework"),
        ({"image": "two words"}, "does not name an image"),
        ({"image": "debian:12"}, None),
        ({**PYTORCH, "roles": {"master": {}, "worker": {"replicas": 2}}}, None),
    ],
)
def test_sanity_holds_jobs_to_the_operators_rules(ledger, job, problem):
    [receipt] = ledger.submit_many([JobSpec(**job)])
    assert problem in receipt.message if problem else receipt.state == "waiting"


def test_an_azure_key_is_refused_before_the_log_has_it():
    volume = {"kind": "azure", "source": "account/share", "mount": "/a", "secret": "Zm9v+YmFy=="}
    with pytest.raises(ValidationError, match="never the key"):
        JobSpec(command="true", volumes=[volume])
