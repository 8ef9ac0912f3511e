import os

import psutil

from jobledger.adapters.executors.local.executor import LocalExecutor
from jobledger.domain.job.events import Cause
from tests.adapters.executors.contract import ExecutorContract


class TestLocalExecutor(ExecutorContract):
    make_executor = LocalExecutor

    def test_an_attempt_that_is_stuck_opening_its_input_can_be_stopped(self, bench, workdir):
        os.mkfifo(workdir / "silent")
        (workdir / "here").mkdir()
        bench.start("cat", "1", stdin="../silent", chdir="here")
        bench.until(lambda: str(workdir / "here") in directories_of_children())
        bench.executor.preempt("closing time")
        assert bench.end("1").cause is Cause.PREEMPTED
        bench.start("true", "2")
        assert bench.end("2").cause is None


def directories_of_children():
    return [child.as_dict(["cwd"])["cwd"] for child in psutil.Process().children()]
