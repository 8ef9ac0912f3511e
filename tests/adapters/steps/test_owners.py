"""A submitter's steps keep out of other owners' directories, by path and by URI as by LFN."""

import os

import pytest
from msgspec import json
from msgspec.structs import replace

from jobledger.adapters.client import context
from jobledger.adapters.steps.reach import Reach
from jobledger.domain.errors import Forbidden
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.work import Fence, Work
from jobledger.domain.site import homes
from jobledger.domain.site.description import Description, Directory, FileServer, with_directory
from jobledger.engine.messages import Order, SiteChange
from tests.adapters.steps.runs import Runs, processing, step, texts
from tests.conftest import tool

BOBS = "local/user/b/bob"


@pytest.fixture
def storage(ledger, tmp_path):
    """The site `local` has it, and the site `aws` a bucket. Bob has a file there."""
    (tmp_path / "storage" / BOBS).mkdir(parents=True)
    (tmp_path / "storage" / BOBS / "d.txt").write_text("bob's")
    bucket = Directory("sharedStorage", "base", None, (FileServer("s3://me@amazon/depot/base"),))
    sites = {
        "local": Description(directories=with_directory((), "storage", f"{tmp_path}/storage")),
        "aws": Description("sagemaker", directories=(bucket,)),
    }
    ledger.port.add_sites(sites, context.identity()[0], True)
    for name in sites:
        ledger.port.set_site(SiteChange(name, allow=("ann", "bob")))
    return tmp_path / "storage"


def test_two_users_through_the_server(ledger, served, storage, workdir):
    tool("bwrap")
    ann, bob = (served.open(ledger.create_token(n, "submitter").token) for n in ("ann", "bob"))
    anns, bobs = (Runs(each, on_host=True) for each in (ann, bob))
    theirs, true = f"{storage}/{BOBS}", {"command": ["true"]}
    maps = {"s3://b": str(workdir), "s3://all": str(storage), "s3://bob": theirs}

    for arguments, options in [
        (("Job", true | {"reads": [f"{theirs}/d.txt"]}), {}),
        (("Job", true | {"writes": [f"../storage/local/../{BOBS}/x"]}), {}),
        (("Job", true | {"reads": ["d.txt"]}), {"job": Spec(chdir=theirs)}),
        (("Job", true | {"reads": [theirs]}), {"fence": Fence("bob", ())}),
        (("Processing", processing(source="s3://bob/d.txt")), {}),
        (("Processing", processing(sink=f"s3://all/{BOBS}")), {}),
        (("Processing", processing(source=f"s3://depot/base/{BOBS}/d.txt")), {}),
    ]:
        with pytest.raises(Forbidden, match=r"step a: .* is in bob's directory"):
            anns.start(*arguments, maps=maps, **options)
    with pytest.raises(Forbidden, match="could hold other users' directories"):
        anns.start("Processing", processing(sink="s3://all/local"), maps=maps)
    web = "s3.us-east-1.amazonaws.com"
    for bucket in ("s3://depot", f"https://depot.{web}", f"https://{web}/depot"):
        model = {"PrimaryContainer": {"Image": "i", "ModelDataUrl": f"{bucket}/base/{BOBS}/m.tgz"}}
        with pytest.raises(Forbidden, match="is in bob's directory"):
            Runs(ann, site="aws").start("Model", model)
    with pytest.raises(Forbidden, match="ManifestFile could lead SageMaker"):
        Runs(ann, site="aws").start("Processing", processing(S3DataType="ManifestFile"))
    assert ledger.pipelines() == []

    # These show only when the step begins: by a link, a reference, a manifest, or a whole tree.
    (workdir / "link").symlink_to(theirs)
    (workdir / "list").write_bytes(json.encode([{"prefix": "s3://bob/"}, "d.txt"]))
    says = step("says", "Job", {"args": [theirs]}, Spec(function="os:fspath"))
    later = {
        "is in bob's directory": [
            (("Job", true | {"reads": ["link/d.txt"]}), maps),
            (("Job", true | {"writes": ["link/d.txt"]}), maps),
            (("Job", true | {"reads": [{"Get": "Steps.says.Result"}]}, says), maps),
            (("Processing", processing(source="s3://l")), maps | {"s3://l": f"{workdir}/link"}),
            (("Processing", processing(source="s3://b/list", S3DataType="ManifestFile")), maps),
        ],
        "could hold other users' directories": [
            (("Processing", processing(source="s3://all/local")), maps),
            (("Job", true | {"reads": [str(storage)]}), maps),
        ],
        "so ann's steps may name only what is in the site's storage": [
            (("Processing", processing(source="s3://the-workers/x")), maps)
        ],
    }
    started = []
    for words, cases in later.items():
        for arguments, its in cases:
            started.append((words, runs := Runs(ann, on_host=True, maps=its)))
            runs.start(*arguments)
    bobs.start("Processing", processing(source="s3://bob/d.txt", sink="s3://bob/out"), maps=maps)
    ledger.worker().run(until_idle=True)
    for words, runs in started:
        assert (stage := runs.ended()).state == "failed"
        assert words in stage.reason
    assert bobs.ended().state == "succeeded"
    assert texts(theirs) == {"d.txt": "bob's", "out/d.txt": "bob's"}
    assert not os.path.exists("out")


@pytest.mark.parametrize(
    ("key", "is_open"),
    [
        ("", False), ("ba", False), ("base/vo", False), ("base/vo/us", False),
        ("base/vo/user/b/", False), ("base/vo/user/b/bo", False), ("base/vo/user/b/bob/x", False),
        ("base/vo/user/b/bo/", True), ("base/vo/us/", True), ("base/vo/run7", True),
        ("basement", True),
    ],
)  # fmt: skip
def test_a_prefix_in_s3_need_not_end_with_a_whole_name(key, is_open):
    fence = Fence("bo", ("s3://depot/base",))
    if is_open:
        assert homes.check(fence, f"s3://depot/{key}", True) is None
    else:
        with pytest.raises(Forbidden):
            homes.check(fence, f"s3://depot/{key}", True)


def test_a_remote_sites_worker_opens_only_storage_for_another_owner(ledger, storage, workdir):
    [site] = (each for each in ledger.port.sites() if each.name == "local")
    order = Order("1", 1, "bob", 0, None, Spec(work=Work("Processing")), "", None)
    reach = Reach(order, site, "service", is_remote=True)
    reach.mapped(f"{storage}/local/run7/data", is_output=False)
    reach.mapped(f"{storage}/{BOBS}/out", is_output=True)
    with pytest.raises(Forbidden, match="only what is in the site's storage"):
        reach.mapped(str(workdir), is_output=False)
    with pytest.raises(Forbidden, match="into their own directory"):
        reach.mapped(f"{storage}/local/run7/data", is_output=True)
    Reach(replace(order, owner="service"), site, "service", True).mapped(str(workdir), True)
