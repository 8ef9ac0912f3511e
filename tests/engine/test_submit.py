import pytest

from jobledger.domain import sanity
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.job.spec import Array, Script, Spec
from jobledger.engine.messages import SiteChange

TRUE = Spec(command=("true",))


def whole_log(sql):
    return b"".join(state for (state,) in sql("SELECT state FROM jobledger.ledger_events"))


def test_a_repeat_with_the_same_key_stores_nothing(ledger, submit):
    first, head = submit(key="k"), ledger.port.head()
    assert (submit(key="k"), ledger.port.head()) == (first, head)


def test_the_same_key_with_another_spec_is_refused(ledger, submit):
    submit(key="k")
    with pytest.raises(Refused, match="belongs to job 1"):
        submit(key="k", cpus=2)
    assert ledger.count() == 1


def test_the_same_key_with_changed_input_files_is_refused(submit, workdir):
    (workdir / "in").write_text("one")
    assert submit(key="k", input_sandbox=("in",)) == submit(key="k", input_sandbox=("in",))
    (workdir / "in").write_text("two")
    with pytest.raises(Refused, match="input files"):
        submit(key="k", input_sandbox=("in",))


def test_a_repeat_is_known_after_the_default_site_has_changed(ledger, submit):
    first = submit(key="k")
    ledger.set_policy(default_site="local")
    submit()
    assert submit(key="k") == first


def test_keys_belong_to_their_owners(submit):
    assert submit(key="k", owner="ann") != submit(key="k", owner="bob", cpus=2)


@pytest.mark.parametrize("key", ["", "k" * 501])
def test_a_key_of_a_bad_length_is_refused(submit, key):
    with pytest.raises(BadInput, match="key"):
        submit(key=key)


def test_a_large_interrupted_submit_says_how_far_it_got_and_a_repeat_stores_the_rest(ledger):
    def interrupted():
        yield from [TRUE] * 5100
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        ledger.submit_many(interrupted(), key="k")
    assert "first 5,000 jobs were stored" in caught.value.__notes__[0]
    assert ledger.count() == 5000
    receipts = ledger.submit_many([TRUE] * 5200, key="k")
    assert [each.id for each in receipts] == [str(n) for n in range(1, 5201)]
    assert ledger.count() == 5200


@pytest.mark.parametrize("key", [None, "k"])
@pytest.mark.parametrize("name", ["nul\0", "surrogate\udc80"])
def test_up_to_5000_jobs_are_stored_all_or_not_at_all(ledger, key, name):
    with pytest.raises(BadInput):
        ledger.submit_many([TRUE] * 4999 + [Spec(command=("true",), name=name)], key=key)
    assert (ledger.count(), ledger.replay().jobs) == (0, {})
    assert ledger.submit(TRUE).id == "1"


def test_a_job_that_fails_sanity_is_recorded_with_every_problem(ledger, submit, story):
    id = submit(command=(), cpus=0, input_sandbox=("absent",), array="1-3")
    assert story(id) == ["submitted", "failed"]
    assert [reason.code for reason in ledger.why(id).reasons] == ["sanity"] * 3
    assert ledger.counts() == {"failed": 1}


def test_a_check_can_be_switched_off_and_on(ledger, submit):
    states = []
    for off in ([], ["input-data"], []):
        ledger.set_policy(checks_off=off)
        states.append(ledger.job(submit(input_data=("/no/vo",))).state)
    assert states == ["failed", "waiting", "failed"]


def test_a_missing_dependency_fails_its_job_even_with_the_check_off(ledger, submit):
    ledger.set_policy(checks_off=["description"])
    assert ledger.job(submit(after="99")).state == "failed"
    assert ledger.job(submit(after="99", array="1-2")).state == "failed"
    assert ledger.job(submit(after="3")).state == "failed"
    assert "no job 99" in ledger.why(1).reasons[0].message


def test_a_plug_in_adds_a_check(cli, workdir, monkeypatch):
    (workdir / "named.py").write_text("def check(job): return [] if job.spec.name else ['name it']")
    (info := workdir / "named-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: named\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[jobledger.checks]\nnamed = named:check\n")
    monkeypatch.setenv("PYTHONPATH", str(workdir))
    refused = cli("submit", "--", "true", status=1)
    assert "name it" in refused.stdout + refused.stderr
    cli("submit", "--name", "x", "--", "true")


def test_an_output_that_exists_in_storage_fails_sanity(ledger, submit, workdir):
    ledger.port.set_site(SiteChange("local", storage=str(workdir)))
    (workdir / "old").touch()
    assert ledger.job(submit(output_data=("LFN:/old",))).cause == "sanity"
    assert ledger.job(submit(output_data=("LFN:/new",))).state == "waiting"


def test_sandboxes_are_all_assigned_or_the_job_fails(ledger, submit, story, workdir):
    (workdir / "in").write_text("x")
    name = ledger.put_sandbox("in")
    assert story(submit(input_sandbox=(name, f"{sanity.SANDBOX_PREFIX}0")))[1:] == ["failed"]
    assert story(submit(input_sandbox=(name,), owner="stranger"))[1:] == ["failed"]
    assert story(submit(input_sandbox=(name,)))[1:] == ["sanity-passed", "sandbox-assigned"]


def test_no_secret_or_unlisted_variable_enters_the_log(submit, worker, sql, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    monkeypatch.setenv("LANG", "xx_XX")
    submit(secrets=("TOKEN",), inherit_env=("*",), script=Script("pbs", "echo hunter2"))
    [order] = worker.orders()
    worker.end(order.job)
    assert order.environment["TOKEN"] == "hunter2"
    assert "JOBLEDGER_DB" not in order.environment
    assert b"xx_XX" in whole_log(sql)
    assert b"hunter2" not in whole_log(sql)


@pytest.mark.parametrize("array", [None, "1-2"])
@pytest.mark.parametrize("ending", ["success", "cancel"])
def test_a_private_environment_goes_when_its_job_ends(ledger, submit, worker, sql, array, ending):
    submit(inherit_env=("PATH",), array=array)
    for id in worker.claim():
        assert sql("SELECT number FROM jobledger.private_environments") == [(1,)]
        worker.end(id) if ending == "success" else ledger.cancel(id)
    assert sql("SELECT number FROM jobledger.private_environments") == []


def test_a_rerun_takes_the_environment_afresh(ledger, submit, worker, monkeypatch):
    monkeypatch.setenv("TOKEN", "old")
    ledger.cancel(submit(inherit_env=("TOKEN",)))
    monkeypatch.setenv("TOKEN", "new")
    ledger.rerun(1)
    assert worker.orders()[0].environment == {"TOKEN": "new"}


def test_an_arrays_spec_is_stored_once(ledger, sql):
    ledger.submit(Spec(command=("distinctive",), array=Array.parse("0-20:10,50")))
    assert [job.id for job in ledger.jobs()] == ["1[0]", "1[10]", "1[20]", "1[50]"]
    assert whole_log(sql).count(b"distinctive") == 1
