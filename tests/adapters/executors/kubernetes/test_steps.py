"""SageMaker's steps as pods, whose mounts and commands the test's kubelet carries out."""

import os

import pytest
from msgspec import json

from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Spec, Volume
from jobledger.domain.job.work import PropertyFile
from tests.adapters.steps.runs import (
    TRAIN,
    Runs,
    model_of,
    pack,
    processing,
    step,
    texts,
    transform,
)

pytestmark = pytest.mark.xdist_group("kubernetes")

OUT = "/opt/ml/processing/out"


@pytest.fixture
def share(cluster, tmp_path):
    (tmp_path / "share").mkdir()
    cluster.kubelet.claims["share"] = tmp_path / "share"
    return tmp_path / "share"


@pytest.fixture
def runs(ledger, site, share, workdir):
    site(storage="pvc:share", storage_path=str(share))
    (workdir / "in").write_text("2\n")
    return Runs(ledger, site="k8s", maps={"s3://b": str(workdir)}, images={"old": "new"})


def test_files_and_properties_go_from_pod_to_pod(runs, cluster, share, workdir, eventually):
    line = f"cp /opt/ml/processing/in/in {OUT}; echo '{{\"depth\": 5}}' > {OUT}/r.json"
    files = (PropertyFile("r", "r.json", "out"),)
    first = step("p", "Processing", processing(line, sink="s3://b/rows"), property_files=files)
    depth = {"Std:JsonGet": {"PropertyFile": {"Get": "Steps.p.PropertyFiles.r"}, "Path": "depth"}}
    rows = {"ChannelName": "rows", "DataSource": {"S3DataSource": {"S3Uri": "s3://b/rows"}}}
    given = TRAIN["HyperParameters"] | {"depth": depth, "odd-one": "$(PATH)"}
    script = 'echo $PWD "$@" $(cat $SM_CHANNEL_ROWS/in) > $SM_MODEL_DIR/m; echo loss=0.5 >&2'
    pack("code.tgz", {"fit.sh": script, "requirements.txt": ""})
    runs.start("Training", TRAIN | {"InputDataConfig": [rows], "HyperParameters": given}, first)
    result = runs.result()
    assert model_of(result, workdir) == {"m": "/opt/ml/code --depth 5 --odd-one $(PATH) 2\n"}
    assert json.decode(result.properties)["FinalMetricDataList"][0]["Value"] == 0.5
    assert runs.logs("stderr") == "jobledger: requirements.txt is not installed\nloss=0.5\n"
    pods = [each["spec"]["template"]["spec"] for each in cluster.workloads.values()]
    assert [pod["containers"][0]["image"] for pod in pods] == ["new", "fit:1"]
    eventually(lambda: not os.listdir(share / "jobledger"))


def test_an_image_with_no_script_is_told_to_train_and_a_hit_makes_no_pod(runs, cluster, workdir):
    cluster.kubelet.entrypoints["fit:1"] = ["sh", "-c", "echo $0 > /opt/ml/model/m"]
    job = Spec(volumes=(Volume("pvc", "share", "/data"),))
    for is_hit in (False, True):
        runs.start("Training", TRAIN | {"HyperParameters": {}}, job=job)
        assert bool(runs.result().cached) == is_hit
    assert (model_of(runs.result(), workdir), len(cluster.workloads)) == ({"m": "train\n"}, 1)


def test_a_transform_calls_its_script(runs, workdir):
    if not os.path.exists("/usr/bin/python3"):
        pytest.skip("the pod's image, which is this machine's /usr, has no Python")
    (workdir / "rows").write_text("1\n2\n")
    pack(
        "model.tgz", {"code/i.py": "model_fn = str\ntransform_fn = lambda m, body, *_: '$' + body"}
    )
    runs.start("Transform", *transform({"SAGEMAKER_PROGRAM": "i.py"}))
    runs.result()
    assert texts("out") == {"rows.out": "$1\n2\n"}


def test_a_cancel_leaves_no_pod_and_no_file(runs, cluster, share, workdir, eventually):
    runs.start("Processing", processing(f"echo > {OUT}/half; sleep 600"))
    eventually(lambda: list(share.rglob("half")))
    runs.stop()
    eventually(lambda: not cluster.all("Pod", "Job") and not os.listdir(share / "jobledger"))
    assert all(each.has_ended for each in cluster.kubelet.containers.values())
    assert os.listdir(workdir) == ["in"]


def test_a_dead_workers_step_directory_is_swept(runs, site, share, eventually):
    runs.start("Processing", processing("sleep 600"))
    [left] = eventually(lambda: list(share.glob("jobledger/*.step")))
    runs.stop()
    eventually(lambda: not left.exists())
    (left / "ml").mkdir(parents=True)
    site(storage="pvc:share", storage_path=str(share))
    eventually(lambda: not left.exists())


def test_what_a_pod_cannot_do_is_refused_before_anything_runs(ledger, site, workdir):
    runs = Runs(ledger, site="k8s", maps={"s3://b": str(workdir)})
    site(works=False)
    with pytest.raises(BadInput, match="give the site the options storage and storage_path"):
        runs.start("Training", TRAIN)
    site(works=False, storage="pvc:share", storage_path="/share")
    with pytest.raises(BadInput, match="a pod cannot have EnableNetworkIsolation"):
        runs.start("Training", TRAIN | {"EnableNetworkIsolation": "True"})
    with pytest.raises(BadInput, match="on Kubernetes, a Transform's model needs a script"):
        runs.start("Transform", *transform())
    with pytest.raises(BadInput, match="--on-host cannot be used there"):
        runs.start("Training", TRAIN, job=Spec(sites=("k8s",)), site="local", on_host=True)
    assert ledger.pipelines() == []
