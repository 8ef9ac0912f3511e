"""Steps in real containers. Each runtime's tests skip where it is not installed."""

import os
import socket
import uuid

import psutil
import pytest

from jobledger.domain.job.spec import Spec
from tests.adapters.executors.background import Background
from tests.adapters.steps import runtimes
from tests.adapters.steps.runs import TRAIN, Runs, model_of, pack, processing, texts, transform

pytestmark = pytest.mark.xdist_group("containers")


@pytest.fixture(scope="module", params=[runtimes.Podman, runtimes.Apptainer])
def runtime(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("r"))


@pytest.fixture
def contained(runtime, run, ledger, workdir, monkeypatch):
    for name, value in runtime.env.items():
        monkeypatch.setenv(name, value)
    yield Runs(ledger, maps={"s3://b": str(workdir)}, images={"*": runtime.image})
    assert runtime.containers() == []


def test_a_script_gets_its_layout_and_its_variables(contained, workdir, monkeypatch):
    monkeypatch.setenv("JOBLEDGER_SECRET_KEY", "hush")
    monkeypatch.setenv("OF_THE_HOST", "leaked")
    script = """echo loss=0.5; cd $SM_MODEL_DIR; ls -d /opt/ml/own > own
        echo "$*|$SM_HP_DEPTH|$ODD|$PATH|$KEY|$OF_THE_HOST|$(cat $SM_CHANNEL_ROWS/in)" > m"""
    pack("code.tgz", {"fit.sh": script})
    (workdir / "in").write_text("x")
    rows = {"ChannelName": "rows", "DataSource": {"S3DataSource": {"S3Uri": "s3://b/in"}}}
    request = TRAIN | {
        "InputDataConfig": [rows],
        "HyperParameters": TRAIN["HyperParameters"] | {"learning-rate": "0.1"},
        "Environment": {"ODD": "$(x) 'a',\"b\"", "PATH": "/nowhere:/bin"},
        "EnableNetworkIsolation": True,
    }
    assert model_of(contained("Training", request, job=Spec(secrets=("KEY",))), workdir) == {
        "m": "--depth 3 --learning-rate 0.1|3|$(x) 'a',\"b\"|/nowhere:/bin|hush||x\n",
        "own": "/opt/ml/own\n",
    }


def test_an_image_with_no_script_is_told_to_train(contained, workdir):
    result = contained("Training", TRAIN | {"HyperParameters": {"depth": "4"}})
    assert model_of(result, workdir) == {"m": "own 4\n"}


def test_a_plain_job_runs_in_its_image_and_its_own_directory(contained, workdir):
    (odd := workdir / 'a:b,"c').mkdir()
    (odd / "said").write_text("hello ")
    job = Spec(image="old", chdir=odd.name, stdin="said")
    line = "cat > out; ls /bin/entry >> out; exit 3"
    assert "status 3" in contained.failure("Job", {"command": ["sh", "-c", line]}, job=job)
    assert (odd / "out").read_text() == "hello /bin/entry\n"


def test_a_transform_with_no_script_asks_the_images_server(contained, runtime, workdir):
    if isinstance(runtime, runtimes.Apptainer):
        try:
            socket.create_server(("127.0.0.1", 8080)).close()
        except OSError:
            pytest.skip("port 8080 is taken")
    (workdir / "rows").write_text("1\n2\n")
    pack("model.tgz", {"factor": "7"})
    contained("Transform", *transform({"LISTEN": runtime.listens}, BatchStrategy="SingleRecord"))
    assert texts("out") == {"rows.out": "7\n14\n"}
    assert not alive("/bin/server")


def alive(word):
    found = psutil.process_iter(["cmdline"])
    return [each for each in found if word in (each.info["cmdline"] or ())]


@pytest.mark.parametrize("end", ["a cancel", "its memory", "its worker's death"])
def test_nothing_is_left_after(contained, runtime, ledger, cli, workdir, eventually, end):
    (workdir / "in").write_text("x")
    ledger.set_policy(infrastructure_retries=1)
    mark = str(uuid.uuid4().int % 10**8 + 10**8)
    line = f"trap '' TERM; echo > /opt/ml/processing/out/half; setsid sleep {mark} & "
    line += "sleep 1; dd if=/dev/zero of=/dev/null bs=400M" if end == "its memory" else "wait"
    contained.start("Processing", processing(line), job=Spec(memory=300 << 20))
    workers = Background(ledger)
    try:
        worker = cli.start("worker") if end == "its worker's death" else workers.start("local")
        eventually(lambda: alive(mark))
        if end == "a cancel":
            contained.stop()
        elif end == "its memory":
            assert "of memory" in contained.ended().reason
        else:
            worker.kill()
            eventually(lambda: not alive(mark))
            workers.start("local")  # The retry removes Podman's record of the first attempt.
            eventually(lambda: alive(mark))
            contained.stop()
        eventually(lambda: not alive(mark) and not runtime.containers())
    finally:
        workers.stop()
    assert os.listdir(workdir) == ["in"]
