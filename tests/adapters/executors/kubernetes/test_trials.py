"""Trials in pods, beyond what every executor must do."""

import pytest
from msgspec.structs import replace

from jobledger.adapters.executors.kubernetes.plugin import EXECUTOR
from jobledger.domain.job.spec import Role
from jobledger.domain.site.description import Description
from tests.adapters.executors import contract
from tests.adapters.trials.recording import FINAL, RECORDED, STEPS

pytestmark = pytest.mark.xdist_group("kubernetes")


@pytest.fixture(autouse=True)
def _site(cluster, monkeypatch, tmp_path):
    (share := tmp_path / "share").mkdir()
    options = {"image": "debian:12", "grace": "1s"}
    options |= {"storage": f"nfs:files.example.org:{share}", "storage_path": str(share)}
    described = Description("kubernetes", options)
    monkeypatch.setattr(contract, "SITE", replace(contract.SITE, description=described))


class TestTrialsInPods(contract.OnBench):
    make_executor = EXECUTOR

    @pytest.mark.usefixtures("kubeflow")
    @pytest.mark.parametrize("runtime", [None, "torch"], ids=["PyTorchJob", "TrainJob"])
    def test_every_replica_has_the_parameters_and_only_the_chief_counts(self, bench, runtime):
        contract.SITE.description.options.update({"runtime": runtime} if runtime else {})
        bench.start(
            'grep -q 0.95 "$NNI_SYS_DIR/parameter.cfg" && [ $NNI_PLATFORM != local ] && '
            f"echo jobledger-step: 1$RANK && cat {RECORDED}/stdout",
            parameters={"lr": 0.95}, framework="pytorch", roles=(Role("master"), Role("worker")),
        )  # fmt: skip
        assert bench.end().cause is None
        assert bench.metrics() == ([{"default": 10}, *STEPS], FINAL)

    def test_nnis_log_is_stderr_and_its_files_are_kept_from_the_sites_storage(self, bench):
        command = "cd $NNI_OUTPUT_DIR; echo training >> trial.log; echo weights > model.txt"
        bench.start(command, parameters={}, fresh_directory=True)
        end = bench.end()
        assert (bench.text(end, "stderr"), bench.text(end, "output")) == (
            b"training\n",
            b"weights\n",
        )

    def test_many_steps_all_come_in_order(self, bench):
        bench.start("seq -f 'jobledger-step: %.0f' 20000", parameters={})
        bench.end()
        assert [step["default"] for step in bench.metrics()[0]] == list(range(1, 20_001))
