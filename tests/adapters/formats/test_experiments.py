import json
import re
from datetime import timedelta
from pathlib import Path

import pytest
from msgspec.json import decode, encode
from msgspec.structs import replace

from jobledger import BadInput, JobSpec
from jobledger.adapters.formats.experiments.planning import make_plan
from jobledger.adapters.formats.reading import read_experiment, read_file
from jobledger.domain.experiment.plan import Stopping, Tuning
from jobledger.domain.job.spec import Role, Volume

SPACE = {"lr": {"_type": "loguniform", "_value": [1e-7, 0.1]}}
V2 = """\
experimentName: digits
searchSpaceFile: space.json
trial_command: python3 fit.py
trialCodeDirectory: code
trialGpuNumber: 1
trialConcurrency: 4
maxTrialNumber: 30
maxExperimentDuration: 1.5h
maxTrialDuration: 600
tuner:
  name: TPE
  classArgs: {optimize_mode: maximize, seed: 5, tpe_args: {n_startup_jobs: 7}}
assessor:
  name: Medianstop
  classArgs: {start_step: 3}
trainingService:
  platform: local
"""
V1 = """\
trialConcurrency: 2
maxExecDuration: 2d
maxTrialNum: 8
trainingServicePlatform: kubeflow
searchSpacePath: space.json
useAnnotation: false
tuner:
  builtinTunerName: GridSearch
  classArgs: {optimize_mode: minimize}
trial:
  codeDir: code
  worker: {replicas: 2, command: python3 fit.py, gpuNum: 1, cpuNum: 4, memoryMB: 512, image: tf}
  ps: {replicas: 1, command: python3 ps.py, gpuNum: 0, cpuNum: 1, memoryMB: 256, image: tf}
kubeflowConfig:
  operator: tf-operator
  apiVersion: v1alpha2
  keyVault: {vaultName: Our-Vault, name: AccountKey}
  azureStorage: {accountName: store, azureShare: share}
"""
V2_KUBEFLOW = """\
searchSpaceFile: space.json
trialCommand: python3 fit.py
trialConcurrency: 1
tuner: {name: Random, classArgs: {optimize_mode: minimize}}
trainingService:
  platform: kubeflow
  operator: pytorch-operator
  master: {replicas: 1, cpuNumber: 2, memorySize: 1gb, code_directory: code}
  storage: {storageType: nfs, server: files.example, path: /export}
"""
NATIVE = """\
name: digits
search_space:
  lr: {_type: loguniform, _value: [1e-7, 0.1]}
trial:
  function: fit:score
  cpus: 2
tuner: {name: tpe, startup_trials: 5}
seed: 3
goal: maximize
metric: accuracy
target: 0.99
concurrency: 2
max_trials: 50
max_duration: 2h
early_stop: {name: halving, first_step: 2, factor: 4}
"""


@pytest.fixture
def write(workdir):
    (workdir / "study/code").mkdir(parents=True)
    (workdir / "study/space.json").write_text(json.dumps(SPACE))

    def write(text, name="config.yml"):
        (workdir / "study" / name).write_bytes(text.encode())
        return f"study/{name}"

    return write


def test_version_2(write, workdir):
    reading = read_experiment(write(V2))
    plan, job = reading.experiment, reading.experiment.trial
    assert (reading.format, reading.warnings) == ("nni-v2", [])
    assert decode(plan.search_space) == SPACE
    assert (plan.name, plan.goal, plan.concurrency) == ("digits", "maximize", 4)
    assert (plan.max_trials, plan.max_duration) == (30, 5400)
    assert plan.tuner == Tuning("tpe", 5, {"startup_trials": 7})
    assert plan.early_stop == Stopping("median", 3)
    assert job.command == ("/bin/bash", "-c", "python3 fit.py")
    assert (job.gpus, job.walltime, job.sites) == (1, 600, ("local",))
    assert (job.chdir, job.inherit_env) == (str(workdir / "study/code"), ("*",))


def test_version_1_on_kubeflow_ships_its_code(write, workdir):
    reading = read_experiment(write(V1), "cluster", ships_code=True)
    plan, job = reading.experiment, reading.experiment.trial
    assert (reading.format, reading.warnings, plan.tuner.name) == ("nni-v1", [], "grid")
    assert (plan.concurrency, plan.max_trials, plan.max_duration) == (2, 8, 2 * 86400)
    assert job.roles == (
        Role("worker", 2, ("/bin/sh", "-c", "python3 fit.py"), "tf", 4, 512 << 20, 1),
        Role("ps", 1, ("/bin/sh", "-c", "python3 ps.py"), "tf", 1, 256 << 20, 0),
    )
    assert (job.framework, job.cpus, job.gpus, job.sites) == ("tensorflow", 9, 2, ("cluster",))
    secret = "vault:Our-Vault/AccountKey"
    assert job.volumes == (Volume("azure", "store/share", "/tmp/mount", secret=secret),)
    assert job.input_sandbox == (str(workdir / "study/code"),)
    assert (job.chdir, job.inherit_env) == ("code", ())


def test_kubeflow_on_the_local_site_keeps_its_roles(write, workdir):
    job = read_experiment(write(V2_KUBEFLOW), "local").experiment.trial
    command = ("/bin/sh", "-c", "python3 fit.py")
    assert job.roles == (Role("master", 1, command, "msranni/nni:latest", 2, 1 << 30),)
    assert job.volumes == (Volume("nfs", "files.example:/export", "/tmp/mount"),)
    assert (job.chdir, job.input_sandbox) == (str(workdir / "study/code"), ())


def test_a_placeholder_matters_only_where_storage_is_mounted(write):
    path = write(V2_KUBEFLOW.replace("files.example", "{your_server}"))
    assert "{your_server}" in read_experiment(path, "local").warnings[0]
    with pytest.raises(BadInput, match=r"config.yml:9: .*\{your_server\} is a template's"):
        read_experiment(path, "cluster", ships_code=True)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("platform: local", "platform: remote", ":16: .*remote.*--site NAME"),
        ("TPE", "Anneal", ":10: .*no tuner 'Anneal'.*--tuner tpe"),
        ("TPE", "Hyperband", ":10: .*no tuner 'Hyperband'.*halving.*--tuner random"),
        ("name: TPE", "className: mine.Tuner", ":10: .*no tuner 'class mine.Tuner'"),
        ("Medianstop", "Curvefitting", ":13: .*no assessor 'Curvefitting'.*Medianstop"),
        ("start_step: 3", "optimize_mode: minimize", ":13: .*the same optimize_mode"),
        ("maxTrialNumber", "maxTrialNumbr", ":7: .*did you mean maxTrialNumber"),
        ("experimentName: digits", "useAnnotation: true", ":1: .*annotations are not read"),
    ],
)
def test_what_prevents_a_start_is_a_warning_to_inspect(write, old, new, problem):
    path = write(V2.replace(old, new))
    with pytest.raises(BadInput, match=problem) as raised:
        read_experiment(path)
    assert str(raised.value) in read_file(path).warnings


def test_another_tuner_keeps_the_goal_and_seed(write):
    plan = read_experiment(write(V2.replace("TPE", "Evolution")), tuner="CMA-ES").experiment
    assert (plan.tuner, plan.goal) == (Tuning("cmaes", 5), "maximize")
    assert read_experiment(write(NATIVE), tuner="random").experiment.tuner == Tuning("random", 3)


def test_a_tuner_with_no_mode_takes_the_assessors(write):
    text = V2.replace("TPE", "Random").replace("optimize_mode: maximize, ", "")
    assert read_experiment(write(text)).experiment.goal == "maximize"


@pytest.mark.parametrize(
    ("text", "old", "new", "problem"),
    [
        (V2, "trialConcurrency: 4", "trialConcurrency: 0", ":6: trialConcurrency: write a whole"),
        (V2, "1.5h", "soon", ":8: maxExperimentDuration: 'soon' is not a duration"),
        (V2, "experimentName", "trialCommand", ":3: trial_command: it is given twice"),
        (V2, "trial_command: python3 fit.py", "", "trialCommand: it is missing"),
        (V2, ": code", ": gone", ":4: trialCodeDirectory: there is no directory"),
        (V2, "space.json", "gone.json", ":2: searchSpaceFile: study/gone.json: No such file"),
        (V2, "TPE", "Batch", "the batch tuner takes one choice"),
        (V2, "digits", '"\\ud800"', "is not Unicode text"),
        (V1, "tf-operator", "pytorch-operator", ":10: trial: a pytorch job needs a role named"),
        (NATIVE, "1e-7", "0", ":3: parameter 'lr': low must be above 0"),
        (NATIVE, "1e-7", ".nan", ":3: parameter 'lr': only JSON"),
        (NATIVE, "cpus", "cpu", ":6: a job has no field 'cpu'"),
        (NATIVE, "cpus: 2", "array: 1-3", "a trial's job cannot be an array"),
        (NATIVE, "startup_trials", "startup", ":7: tuner: the tpe tuner has no option 'startup'"),
        (NATIVE, "max_trials", "max_trails", ":13: .*did you mean 'max_trials'"),
        (NATIVE, "seed: 3", "command: ls", ":8: .*move it under 'trial'"),
        (NATIVE, "2h", "2", ":14: max_duration: '2' is not a duration"),
        (NATIVE, "factor: 4", "factor: 1", ":15: early_stop.factor"),
        (json.dumps(SPACE), "", "", "only a search space"),
        ("command: ls\n", "", "", "not an experiment file"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_a_mistake_is_named_with_its_line(write, text, old, new, problem):
    with pytest.raises(BadInput, match=problem) as raised:
        read_experiment(write(text.replace(old, new)), "local")
    assert str(raised.value).startswith("study/config.yml:")


def test_no_credential_is_kept_or_repeated(write):
    machines = "platform: remote\n  machineList: [{host: h, password: hunter2}]\n"
    shared = "sharedStorage: {storageType: AzureBlob, storageAccountKey: hunter2}\n"
    reading = read_experiment(write(V2.replace("platform: local\n", machines + shared)), "local")
    assert "machineList" in reading.warnings[0] and "sharedStorage" in reading.warnings[1]
    assert b"hunter2" not in encode([reading.experiment, reading.warnings])
    with pytest.raises(BadInput, match="never the key") as raised:
        read_file(write(V1.replace("AccountKey", "hunter2+/==")))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("text", [V2, V1, NATIVE], ids=["v2", "v1", "native"])
def test_a_file_from_windows_means_the_same(write, text):
    plain = read_experiment(write(text), "local")
    assert read_experiment(write("\ufeff" + text.replace("\n", "\r\n")), "local") == plain


def test_a_native_file_and_python_make_the_same_plan(write, workdir):
    plan = read_experiment(write(NATIVE)).experiment
    assert replace(plan, origin=None, trial=replace(plan.trial, origin=None)) == make_plan(
        SPACE,
        JobSpec(function="fit:score", cpus=2, chdir=workdir / "study", inherit_env="*"),
        name="digits",
        tuner={"name": "tpe", "startup_trials": 5},
        seed=3,
        goal="maximize",
        metric="accuracy",
        target=0.99,
        concurrency=2,
        max_trials=50,
        max_duration=timedelta(hours=2),
        early_stop={"name": "halving", "first_step": 2, "factor": 4},
    )
    assert plan.tuner == Tuning("tpe", 3, {"startup_trials": 5})
    assert (plan.early_stop, plan.max_duration) == (Stopping("halving", 2, 4), 7200)


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"goal": "up"}, "goal: "),
        ({"tuner": "smac"}, "nearest is tpe"),
        ({"search_space": {"x": {"_type": "choice", "_value": [len]}}}, "parameter 'x'"),
        ({"trial": "fit.py"}, "trial: "),
    ],
)
def test_a_bad_argument_in_python_is_named(fields, problem):
    with pytest.raises(BadInput, match=problem):
        make_plan(**{"search_space": SPACE} | fields)


def test_a_native_trials_paths_are_relative_to_its_file(write, workdir):
    text = "search_space: space.json\ntrial: {command: ./fit, inputs: [code/fit, 'LFN:/vo/a']}\n"
    job = read_experiment(write(text)).experiment.trial
    assert (job.input_sandbox, job.chdir) == ((f"{workdir}/study/code/fit", "LFN:/vo/a"), None)


def test_a_space_alone_may_have_tabs_trailing_commas_and_any_names(write):
    text = '{\n\t"command": {"_type": "choice", "_value": ["1", 1e-7, true, null,],},\n}'
    space = decode(read_file(write(text, "space.json")).search_space)
    assert space == {"command": {"_type": "choice", "_value": ["1", 1e-7, True, None]}}


def test_a_broken_space_is_told_where(write):
    with pytest.raises(BadInput, match=r"space\.json:1: .*remove the // comment"):
        read_file(write("// rates\n" + json.dumps(SPACE), "space.json"))


def test_a_job_that_mentions_a_search_space_is_still_a_job(write):
    assert read_file(write("function: a:trial\nkwargs: {_type: x, search_space: y}\n")).specs


def test_inspect_shows_them_and_submit_says_what_to_use(write, cli):
    shown = json.loads(cli("inspect", write(V1), "--json").stdout)["experiment"]
    assert (shown["concurrency"], shown["max_trials"], shown["search_space"]) == (2, 8, SPACE)
    assert shown["trial"]["roles"] == {"worker": 2, "ps": 1}
    assert "lr          loguniform: low 1e-07, high 0.1" in cli("inspect", write(NATIVE)).stdout
    assert json.loads(cli("inspect", "study/space.json", "--json").stdout)["search_space"] == SPACE
    for path in (write(V2), "study/space.json"):
        assert "jobledger experiment start" in cli("submit", path, status=2).stderr


def test_the_manuals_files_are_read(write):
    page = (Path(__file__).parents[3] / "docs/experiment-files.md").read_text()
    readings = [read_file(write(text)) for text in re.findall(r"(?ms)^```yaml\n(.*?)^```$", page)]
    assert [reading.format for reading in readings] == [
        "experiment",
        "search-space",
        "search-space",
    ]
