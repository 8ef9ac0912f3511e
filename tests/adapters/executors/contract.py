"""What every executor must do. Subclass `ExecutorContract`, and set `make_executor`.

Its jobs are shell commands that must be able to reach the test's directory.
"""

import hashlib
import json
import time
import uuid
from collections import Counter

import pytest
from msgspec import Raw

from jobledger.adapters.client import context
from jobledger.adapters.executors.contract import Workplace
from jobledger.domain.capacity import Resources
from jobledger.domain.job.events import Cause, TrialOf
from jobledger.domain.job.reports import End, Return, Start
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import Needs
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order
from tests.adapters.executors.probe import Probe

CAPACITY = Resources(cpus=2, memory=1 << 30, gpus=0)
SITE = Site("local", CAPACITY, ("*",), None)


class Bench:
    """Stands where the worker would, and keeps all that the executor says."""

    def __init__(self, executor, port, eventually):
        self.executor, self._port, self._eventually = executor, port, eventually
        self.reports, self._contents, self._is_closed = [], {}, False
        self.measurements = []

    def start(self, command, job="1", attempt=1, parameters=None, **spec):
        """With parameters, it is trial 5 of experiment 3."""
        place = context.capture(with_import_path=False)
        spec = Spec(command=("/bin/sh", "-c", command) if command else (), **spec)
        needs = Needs(walltime=spec.walltime)
        trial = None if parameters is None else TrialOf(3, 5, Raw(json.dumps(parameters).encode()))
        order = Order(job, attempt, place.user, 1, needs, spec, "", place, trial=trial)
        self.executor.start([order], SITE)

    def poll(self):
        seen = self.executor.poll()
        assert not any(self.heard(End, each.job, each.attempt) for each in seen.measurements)
        self.measurements += seen.measurements
        self.reports += seen.reports
        self._contents |= {hashlib.sha256(data).hexdigest(): data for data in seen.contents}

    def until(self, condition):
        return self._eventually(lambda: self.poll() or condition())

    def heard(self, kind, job="1", attempt=1):
        return [r for r in self.reports if type(r) is kind and (r.job, r.attempt) == (job, attempt)]

    def end(self, job="1", attempt=1):
        [end] = self.until(lambda: self.heard(End, job, attempt))
        return end

    def metrics(self, job="1"):
        """Its steps so far, and its last final metric."""
        own = [each for each in self.measurements if each.job == job]
        finals = [None, *(each.final for each in own if each.final is not None)]
        return [step for each in own for step in each.steps], finals[-1]

    def text(self, end, role):
        [digest] = (file.digest for file in end.outcome.files if file.role == role)
        return self._contents.get(digest) or b"".join(self._port.read_file(digest))

    def close(self):
        if not self._is_closed:
            self._is_closed = True
            self.executor.close()


class OnBench:
    #: Takes a `Workplace`, as the executor's entry point does.
    make_executor = None

    @pytest.fixture
    def bench(self, ledger, tmp_path, eventually):
        (tmp_path / "executor").mkdir()
        workplace = Workplace(
            uuid.uuid4().hex,
            str(tmp_path / "executor"),
            CAPACITY,
            context.identity()[0],
            {}.__getitem__,
            lambda monotonic_ns: monotonic_ns // 1000,
            ledger.port.another,
            uuid.uuid4().hex,
            SITE,
        )
        bench = Bench(type(self).make_executor(workplace), ledger.port, eventually)
        yield bench
        bench.close()


class ExecutorContract(OnBench):
    def test_a_success_has_no_cause_and_its_true_times(self, bench):
        before = time.monotonic_ns() // 1000
        bench.start("true")
        end = bench.end()
        assert (end.cause, end.outcome.exit_code) == (None, 0)
        assert before <= end.started_at <= end.at <= time.monotonic_ns() // 1000

    def test_an_exit_code_and_a_signal_are_told_apart(self, bench):
        bench.start("exit 137", "1")
        bench.start("kill -9 $$", "2")
        exited, killed = bench.end("1"), bench.end("2")
        assert (exited.cause, exited.outcome.exit_code) == (Cause.EXIT_CODE, 137)
        assert (killed.cause, killed.outcome.signal) == (Cause.SIGNAL, 9)
        assert exited.message and killed.message

    def test_both_streams_are_kept_even_after_a_failure(self, bench):
        bench.start("echo out; echo err >&2; exit 1")
        end = bench.end()
        assert (bench.text(end, "stdout"), bench.text(end, "stderr")) == (b"out\n", b"err\n")

    def test_a_running_attempt_is_reported_and_holds_its_room(self, bench, workdir):
        probe = Probe(workdir)
        bench.start(probe.command)
        bench.until(lambda: bench.heard(Start))
        assert bench.executor.held() == {("1", 1)}
        assert bench.executor.room().free.cpus == CAPACITY.cpus - 1
        probe.open()
        bench.end()
        assert bench.executor.held() == set()
        assert bench.executor.room().free == CAPACITY
        assert len(bench.heard(Start)) == 1

    def test_a_walltime_ends_the_attempt(self, bench):
        bench.start("sleep 600", walltime=0.2)
        assert bench.end().cause is Cause.WALLTIME

    def test_a_cancel_binds_to_its_attempt_only(self, bench, workdir):
        first, second = Probe(workdir, "first"), Probe(workdir, "second")
        bench.start(first.command, attempt=1)
        bench.start(second.command, attempt=2)
        bench.until(lambda: first.runs() and second.runs())
        bench.executor.cancel([("1", 1), ("1", 3), ("9", 2)])
        assert bench.end(attempt=1).cause is not None
        assert not first.alive()
        bench.executor.cancel([("1", 1)])
        second.open()
        assert bench.end(attempt=2).cause is None

    def test_a_withdrawal_returns_only_what_has_not_begun(self, bench, workdir):
        running, queued = Probe(workdir, "running"), Probe(workdir, "queued")
        for job in "12":
            bench.start(running.command, job)
        bench.until(lambda: len(running.runs()) == 2)
        bench.start(queued.mark, "3")
        bench.executor.withdraw("closing time")
        bench.until(lambda: bench.heard(Return, "3"))
        running.open()
        assert [bench.end(job).cause for job in "12"] == [None, None]
        assert not queued.runs()

    def test_a_preemption_is_not_the_jobs_failure_or_success(self, bench, workdir):
        probe = Probe(workdir)
        bench.start(f"trap 'exit 0' TERM; {probe.command}")
        bench.until(probe.runs)
        bench.executor.preempt("closing time")
        end = bench.end()
        assert (end.cause, end.message) == (Cause.PREEMPTED, "closing time")
        assert not probe.alive()

    def test_each_attempt_gets_one_end_or_return(self, bench, workdir):
        jobs = [str(number) for number in range(1, 41)]
        for job in jobs:
            bench.start(f"echo {job} >> {workdir}/ran; exit {int(job) % 2}", job)
            if job == "20":
                bench.until(lambda: bench.reports)
                bench.executor.preempt("closing time")
        bench.until(lambda: not bench.executor.held())
        assert Counter(r.job for r in bench.reports if type(r) in (End, Return)) == Counter(jobs)
        ran = (workdir / "ran").read_text().split()
        assert len(ran) == len(set(ran))
        assert not set(ran) & {r.job for r in bench.reports if type(r) is Return}

    def test_a_trial_gets_its_parameters_as_text(self, bench):
        parameters = {"lr": 1e-05, "net": {"_name": "mlp"}, "drop-out": "é '$(false)' $$ `x`"}
        shown = '"$PARAM_lr" "$PARAM_drop_out" "$JOBLEDGER_EXPERIMENT/$JOBLEDGER_TRIAL"'
        as_json = '"$PARAM_net" "$JOBLEDGER_PARAMETERS" "$(cat "$NNI_SYS_DIR/parameter.cfg")"'
        bench.start(rf"printf '%s\n' {shown} {as_json}", parameters=parameters)
        *words, net, whole, file = bench.text(bench.end(), "stdout").decode().splitlines()
        assert words == ["1e-05", parameters["drop-out"], "3/5"]
        assert json.loads(net) == parameters["net"]
        assert json.loads(whole) == json.loads(file)["parameters"] == parameters

    def test_a_trials_steps_come_while_it_runs_and_the_rest_by_its_end(self, bench, workdir):
        probe = Probe(workdir)
        (workdir / "wait.sh").write_text(probe.command)
        last = """echo jobledger-step: nan; echo 'jobledger-final: {"default": 0.9, "n": 2}'"""
        bench.start(f"echo jobledger-step: 0.5; sh {workdir}/wait.sh; {last}", parameters={})
        bench.until(lambda: bench.measurements)
        assert bench.metrics() == ([{"default": 0.5}], None)
        probe.open()
        assert bench.end().cause is None
        assert bench.metrics() == ([{"default": 0.5}, {"default": None}], {"default": 0.9, "n": 2})

    def test_a_trials_torn_last_line_is_no_metric(self, bench):
        bench.start(r"printf 'jobledger-step: 1\njobledger-final: 0.9'", parameters={})
        assert b"it has no newline" in bench.text(bench.end(), "stderr")
        assert bench.metrics() == ([{"default": 1}], None)

    def test_a_job_that_is_no_trial_has_no_metrics(self, bench):
        bench.start('echo "jobledger-final: 1$JOBLEDGER_TRIAL$NNI_PLATFORM"')
        assert bench.text(bench.end(), "stdout") == b"jobledger-final: 1\n"
        assert not bench.measurements

    def test_closing_leaves_no_process(self, bench, workdir, eventually):
        probe = Probe(workdir)
        (workdir / "stubborn.sh").write_text(f"trap '' TERM; {probe.command}")
        bench.start(f"setsid sh {workdir}/stubborn.sh & sh {workdir}/stubborn.sh")
        bench.until(lambda: len(probe.runs()) == 2)
        bench.close()
        assert eventually(lambda: not probe.alive())
