from datetime import timedelta

import pytest
from Pegasus import api
from ruamel.yaml import YAML

from jobledger.adapters.executors.local import machine
from jobledger.domain.errors import BadInput, NotFound, Refused

#: The events that the first write puts in an empty database.
_SET_UP = 3


def types(ledger, after):
    return [event.type for event in ledger.audit(after=after or _SET_UP)]


def test_a_file_is_added_whole_or_not_at_all(ledger, workdir):
    (workdir / "sites.yml").write_text("sites: {a: {cpus: 1}, local: {cpus: 1}}")
    head = ledger.port.head()
    with pytest.raises(Refused, match="--update"):
        ledger.add_sites("sites.yml")
    assert types(ledger, head) == []
    new, old = ledger.add_sites("sites.yml", update=True)
    assert (new.before, old.before.cpus, old.site.description.cpus) == (None, None, 1)
    ledger.add_sites("sites.yml", update=True)
    assert sorted(types(ledger, head)) == ["site.added", "site.changed"]


def test_a_catalog_does_not_undo_what_it_cannot_say(ledger, workdir):
    before = ledger.set_site("local", cpus=1, tags="ssd", env={"OLD": "1"}).description
    catalog = "pegasus: '5.0'\nsites:\n- name: local\n  profiles: {env: {A: b}}\n"
    (workdir / "sites.yml").write_text(catalog)
    [(site, _)] = ledger.add_sites("sites.yml", update=True)
    now = site.description
    assert (now.executor, now.arch, now.os) == ("local", before.arch, "linux")
    assert (now.cpus, now.tags, now.profiles) == (1, ("ssd",), {"env": {"A": "b"}})
    (workdir / "sites.yml").write_text(catalog + "  x-jobledger: {}\n")
    assert ledger.add_sites("sites.yml", update=True)[0].site.description.cpus is None


def test_only_a_local_site_is_taken_for_this_machine(ledger):
    assert ledger.add_site("a").site.description.arch == machine.description().arch
    assert ledger.add_site("b", executor="condor").site.description.arch is None


def test_set_adds_to_collections_and_unset_takes_from_them(ledger):
    ledger.add_site("a", tags=["x"], resources={"m": 1}, memory=1024, scratch="s", env={"A": "1"})
    hour = timedelta(hours=1)
    site = ledger.set_site("a", tags=["y"], resources={"n": 0}, walltime=hour).description
    assert (site.tags, site.resources) == (("x", "y"), {"m": 1, "n": 0})
    assert (site.memory, site.walltime) == (1024, 3600)
    site = ledger.set_site("a", unset=["tag.x", "resource.m", "memory", "scratch", "env.A"])
    site = site.description
    assert (site.tags, site.resources, site.memory) == (("y",), {"n": 0}, None)
    assert (site.directories, site.profiles) == ((), {})
    with pytest.raises(NotFound, match=r"no tag\.x"):
        ledger.set_site("a", unset="tag.x")
    with pytest.raises(BadInput, match="cannot be unset"):
        ledger.set_site("a", unset="colour")
    with pytest.raises(Refused, match="needs an executor"):
        ledger.set_site("a", unset="executor")


def test_no_credential_enters_the_log(ledger, workdir):
    (workdir / "sites.yml").write_text("sites:\n  a:\n    env: {U: 'ftp://a:hunter2@b.example'}")
    head = ledger.port.head()
    for attempt in (
        lambda: ledger.add_sites("sites.yml"),
        lambda: ledger.add_site("a", options={"token": "hunter2"}),
        lambda: ledger.set_site("local", env={"PGPASSWORD": "hunter2"}),
    ):
        with pytest.raises(BadInput, match="--secret NAME") as refusal:
            attempt()
        assert "hunter2" not in str(refusal.value)
    assert types(ledger, head) == []


def test_a_catalog_by_pegasuss_own_api_survives_add_and_export(ledger):
    hpc = api.Site("hpc", api.Arch.PPC64LE, api.OS.LINUX, os_release="rhel", os_version="8.10")
    scratch = api.Directory(api.Directory.SHARED_SCRATCH, "/scratch", shared_file_system=True)
    server = api.FileServer("gsiftp://data.example/scratch", api.Operation.PUT).add_env(A="b")
    scratch.add_file_servers(server, api.FileServer("http://data.example/", api.Operation.GET))
    hpc.add_directories(scratch).add_env(N=3, ANSWER="yes", VERSION="1.10", NAME="Zoë")
    hpc.add_grids(
        api.Grid(api.Grid.BATCH, "head.example", api.Scheduler.SLURM, api.SupportedJobs.COMPUTE)
    )
    hpc.add_pegasus_profile(style="glite", cores=4).add_condor_profile(grid_resource="batch slurm")
    output = api.Directory(api.Directory.LOCAL_STORAGE, "/out")
    output.add_file_servers(api.FileServer("file:///out", api.Operation.ALL))
    pool = api.Site("pool").add_directories(output).add_pegasus_profile(style="condor")
    api.SiteCatalog().add_sites(hpc, pool).write("sites.yml")

    assert [site.executor for site, _ in ledger.add_sites("sites.yml")] == ["slurm", "condor"]
    load = YAML(typ="safe").load
    exported = load(ledger.export_sites("hpc", "pool"))["sites"]
    assert [site.pop("x-jobledger") for site in exported] == [
        {"executor": "slurm"},
        {"executor": "condor"},
    ]
    with open("sites.yml") as written:
        assert exported == load(written)["sites"]


def test_adding_an_export_changes_nothing(ledger, workdir):
    ledger.add_site("a", executor="pbs", cpus=8, memory="1.5gb", walltime="90m", storage="data")
    ledger.set_site("local", tags=["ssd"], resources={"matlab": 2}, options={"a": "${B}"})
    (workdir / "sites.yml").write_text(ledger.export_sites())
    head = ledger.port.head()
    assert len(ledger.add_sites("sites.yml", update=True)) == 2
    assert types(ledger, head) == []
