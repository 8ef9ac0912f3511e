import json
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from jobledger.adapters.formats.reading import read_file, read_sites
from jobledger.adapters.formats.sites import writing
from jobledger.domain.errors import BadInput
from jobledger.domain.site.description import Description, Directory, FileServer, Grid

CATALOG = """\
pegasus: "5.0"
sites:
  - name: hpc
    arch: x86_64
    os.type: linux
    os.release: rhel
    os.version: 8.10
    directories:
      - type: sharedScratch
        path: /scratch
        freeSize: 1TB
        fileServers:
          - {url: "scp://ann@data.example/scratch", operation: put}
    grids:
      - {type: batch, contact: head.example, scheduler: slurm, jobtype: compute, totalNodes: 5}
    profiles:
      env: {GREETING: héllo, VERSION: 1.10}
"""
XML = """\
<?xml version="1.0" encoding="UTF-8"?>
<sitecatalog xmlns="http://pegasus.isi.edu/schema/sitecatalog" version="4.1">
  <site handle="hpc" arch="x86_64" os="LINUX" osrelease="rhel" osversion="8.10" glibc="">
    <grid type="batch" contact="head.example" scheduler="slurm" jobtype="compute" total-nodes="5"/>
    <directory type="shared-scratch" path="/scratch" free-size="1TB">
      <file-server operation="put" url="scp://ann@data.example/scratch"/>
    </directory>
    <profile namespace="env" key="GREETING">héllo</profile>
    <profile namespace="env" key="VERSION"> 1.10 </profile>
  </site>
</sitecatalog>
"""
SERVER = FileServer("scp://ann@data.example/scratch", "put")
HPC = Description(
    executor="slurm", arch="x86_64", os="linux", os_release="rhel", os_version="8.10",
    directories=(Directory("sharedScratch", "/scratch", None, (SERVER,), {"freeSize": '"1TB"'}),),
    grids=(Grid("batch", "head.example", "slurm", "compute", {"totalNodes": 5}),),
    profiles={"env": {"GREETING": "héllo", "VERSION": "1.10"}},
)  # fmt: skip

pytestmark = pytest.mark.usefixtures("workdir")


def read(text):
    Path("f").write_bytes(text.encode())
    return read_file("f")


def one(text):
    [site] = read(text).sites.values()
    return site


@pytest.mark.parametrize("text", [CATALOG, XML], ids=["yaml", "xml"])
@pytest.mark.parametrize("saved", [str, lambda it: it.replace("\n", "\r\n"), "\ufeff{}\n\n".format])
def test_both_versions_give_the_same_site(text, saved):
    assert read(saved(text)).sites == {"hpc": HPC}


@pytest.mark.parametrize(
    "text",
    [
        "sites:\n- {name: a, cpus: 8, memory: 2gb, walltime: 90m, tags: [x, y], scratch: /s}",
        "# ours\n  sites:\n    a: {cpus: 8, memory: 2gb, walltime: 90m, tags: 'x,y', scratch: /s}",
        '{"sites": {"a": {"cpus": 8, "memory": "2gb", "walltime": "1:30:00",\n'
        '\t"tags": ["x", "y"], "scratch": "/s"}}}',
    ],
)
def test_a_native_file(text):
    scratch = Directory("sharedScratch", "/s", None, (FileServer("file:///s"),))
    assert one(text) == Description(
        cpus=8, memory=2 << 30, walltime=5400, tags=("x", "y"), directories=(scratch,)
    )


def test_job_files_and_site_files_are_told_apart():
    assert one("sites:\n  a:\n    env:\n      command: x\n").profiles == {"env": {"command": "x"}}
    with pytest.raises(BadInput, match="did you mean 'site'"):
        read("command: a\nsites: [b]\n")
    read("command: a\n")
    with pytest.raises(BadInput, match="this is a job file"):
        read_sites("f")
    Path("f").write_text("name: a\ncpus: 2\n")
    with pytest.raises(BadInput, match="with the key `sites`"):
        read_sites("f")


@pytest.mark.parametrize(
    ("said", "executor"),
    [
        ("arch: x86", None),
        ("profiles: {pegasus: {style: condor}}", "condor"),
        ("profiles: {pegasus: {style: glite}, condor: {grid_resource: batch pbs}}", "pbs"),
        ("grids: [{type: gt5, contact: a, scheduler: fork}]", "local"),
        ("grids: [{type: gt5, contact: a/jobmanager-sge, scheduler: unknown}]", "sge"),
        (
            "grids: [{type: gt5, contact: a, scheduler: fork, jobtype: auxillary},"
            " {type: gt5, contact: a, scheduler: LSF, jobtype: compute}]",
            "lsf",
        ),
        ("profiles: {pegasus: {style: condor}}, x-jobledger: {executor: local}", "local"),
    ],
)
def test_the_scheduler_picks_the_executor(said, executor):
    assert one(f"pegasus: '5.0'\nsites: [{{name: a, {said}}}]").executor == executor


@pytest.mark.parametrize("value", ['a"b\n  - name: evil', "x, y}: #", "</site><&", "${OTHER}"])
@pytest.mark.parametrize("text", [CATALOG, XML], ids=["yaml", "xml"])
def test_a_variables_value_is_only_a_value(monkeypatch, text, value):
    monkeypatch.setenv("SAID", value)
    monkeypatch.setenv("CPU", "x86_64")
    site = one(text.replace("héllo", "${SAID}").replace("x86_64", "${CPU}"))
    assert (site.arch, site.profiles["env"]["GREETING"]) == ("x86_64", value)


def test_every_unset_variable_is_named_but_none_in_a_comment():
    with pytest.raises(BadInput, match=r"^f:3: NO_A, NO_B are not set"):
        read("# ${NO_C}\nsites:\n- name: ${NO_A}\n  env: {${NO_B}: '\\${NO_D}${NO_A}'}\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CATALOG + "  - name: hpc\n", "18: site hpc is also on line 3"),
        (CATALOG + "    arch: x86\n", "18: 'arch' is given twice"),
        (CATALOG + "    cpus: 4\n", "18: .*put it under x-jobledger"),
        (CATALOG + "    x-jobledger: {arch: riscv}\n", "18: .*arch is given here and outside"),
        (CATALOG + "---\nsites: []\n", "19: a site file is one mapping"),
        (CATALOG.replace("batch", "gt2"), r"15: site hpc: grids\[0\].type: 'gt2' is not one of"),
        (CATALOG.replace("env:", "environ:"), "17: .*'environ' is not one of env"),
        (CATALOG.replace("fileServers", "fileservers"), "12: .*did you mean 'fileServers'"),
        (CATALOG.replace('"5.0"', '"6.0"'), "1: version 6.0"),
        (CATALOG.replace("/scratch\n", "{{ dir }}\n"), "10: .*placeholder"),
        (XML.replace("VERSION", "GREETING"), "9: the profile GREETING is given twice"),
        (XML.replace("<grid", "<gird"), "4: <gird> cannot stand in <site>"),
        (XML.replace("LINUX", "BeOS"), "3: .*'BeOS' is not one of"),
        (XML.replace('"put"', '"push"'), "6: .*'push' is not one of"),
        (XML.replace("</site>", ""), "11: this is not valid XML"),
        (XML.replace('"4.1"', '"3.0"'), "2: version 3.0"),
        (XML.replace("?>", '?><!DOCTYPE a [<!ENTITY b "c">]>'), "1: entities"),
        ("sites:\n- name: a\n  memory: 64\n", "3: .*not a size"),
        ("sites:\n- name: a\n  walltime: 60\n", "3: .*not a duration"),
        ("sites:\n- name: a\n  cpus: -1\n", "3: site a: cpus"),
        ("sites:\n- name: a\n  scratch: tmp\n", "2: .*must be absolute"),
        ("sites:\n- name: a\n  resources: {cpus: 2}\n", "2: .*not a custom resource"),
        ('sites:\n- name: a\n  env: {A: "\\0"}\n', "2: .*NUL"),
        ("sites:\n- name: a b\n", "2: 'a b' cannot name a site"),
        ("sites:\n- cpus: 1\n", "2: a site is a mapping with a name"),
        ('// ours\n{"sites": {"a": {}}}', "1: .*remove the // comment"),
        ("sites: []\n", " the file has no sites"),
    ],
)
def test_a_fault_is_named_with_its_line(text, words):
    with pytest.raises(BadInput, match=f"^f:{words}"):
        read(text)


@pytest.mark.parametrize(
    "said",
    [
        "URL: 'amqp://ann:hunter2@mq.example/a'",
        "URL: 'https://a.example/b?token=hunter2'",
        "DB_PASSWORD: hunter2",
        "DB_PASSWORD: /hunter2",
        "MYSQL_PWD: hunter2",
        "AWS_SECRET_ACCESS_KEY: /wJalrXUtnFEMIK7MDENG+bPxRfiCYhunter2KEY",
        "AWS_SECRET_ACCESS_KEY: /wj/alrXUtnFEMI/K7MDENG/bPxRfiCYhunter2",
        "URL: 'https://a.example/b?token=/hunter2'",
        "DSN: 'Server=a;Uid=ann;Pwd=hunter2'",
        "AWS_SECRET_ACCESS_KEY: ${FROM_OUTSIDE}",
        "KEY: '-----BEGIN RSA PRIVATE KEY----- hunter2'",
    ],
)
def test_a_credential_is_masked_and_reported(monkeypatch, said):
    monkeypatch.setenv("FROM_OUTSIDE", "hunter2")
    reading = read(f"sites:\n- name: a\n  env:\n    {said}\n")
    [report] = reading.credentials
    assert report.startswith("f:4: site a: env.") and "hunter2" not in repr(reading)


def test_the_whereabouts_of_a_credential_are_not_one():
    reading = read(
        "sites:\n- name: a\n  resources: {token: 12}\n  options: "
        "{pull_secret: registry, storage_secret: azure, secret.HF_TOKEN: hub/token}\n"
        "  env: {PWD: /w, A_TOKEN: /run/secrets/HF_TOKEN, B_TOKEN: /Users/ann/t, F: token=/etc/t,\n"
        "    SSH_PRIVATE_KEY: /k/id, TOKEN: ~/t, USE_TOKEN: true, U: 'sftp://ann@h:22/a@b'}\n"
    )
    assert reading.sites and not reading.credentials


def test_extensions_come_back_where_they_stood():
    text = (
        "pegasus: '5.0'\nx-note: 1\nsites:\n- name: a\n  x-a/b: {c: [1, true, null]}\n"
        "  profiles: {x-ext: true, env: {A: b, x-why: c}}\n"
        "  directories: [{type: localScratch, path: /t, x-d: 1,"
        " fileServers: [{url: 'file:///t', operation: all, x-e: f}]}]\n"
    )
    reading, load = read(text), YAML(typ="safe").load
    assert reading.warnings == ["f:2: x-note belongs to no site, and is not recorded"]
    assert reading.sites["a"].profiles == {"env": {"A": "b"}}
    [site] = load(writing.catalog(reading.sites))["sites"]
    assert site == load(text)["sites"][0] | {"x-jobledger": {}}


def test_what_pegasus_5_lacks_is_exported_under_our_key():
    odd = Description(
        arch="riscv64", os="darwin", os_version="9rc", grids=(Grid("gt2", "a", "pbs"),)
    )
    [site] = json.loads(writing.catalog({"a": odd}, as_json=True))["sites"]
    assert (list(site), len(site["x-jobledger"])) == (["name", "x-jobledger"], 4)


TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8) | st.lists(
    st.sampled_from(["${", "A}", "\\", "{{ a }}", "1.10", "null", "yes", '"', "\n", "// "])
).map("".join)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(
    st.builds(
        Description,
        executor=st.just("condor"),
        options=st.dictionaries(st.sampled_from(["on", "a b", "1", "<<"]), TEXTS),
        arch=st.sampled_from([None, "x86_64", "riscv64"]),
        os_release=st.none() | TEXTS,
        os_version=st.none() | TEXTS,
        memory=st.none() | st.integers(0, 1 << 50),
        walltime=st.none() | st.integers(0, 10**9).map(lambda it: it / 1000),
        grids=st.sampled_from([(), HPC.grids, (Grid("gt2", "a", "moab"),)]),
        profiles=st.fixed_dictionaries(
            {"env": st.fixed_dictionaries({"A": TEXTS | st.integers(-9, 9)})}
        ),
    ),
    st.booleans(),
)
def test_an_export_reads_back_as_the_same_site(site, as_json):
    assert one(writing.catalog({"a": site}, as_json)) == site


def test_public_catalogs_survive_an_export(shared, monkeypatch):
    folder = shared / "corpus/pegasus-sites"
    values = {"SITE": "a", "ARCH": "x86", "OS": "linux", "DIRECTORY_TYPE": "localScratch"}
    for name, want in json.loads((folder / "expected.json").read_text()).items():
        if want["status"] == "ok":
            for variable in want["variables"]:
                monkeypatch.setenv(variable, values.get(variable, "/srv"))
            sites = read_file(folder / name).sites
            assert sites and read(writing.catalog(sites)).sites == sites, name


def test_the_manuals_site_files_are_read(monkeypatch):
    monkeypatch.setenv("USER", "ann")
    manual = (Path(__file__).resolve().parents[3] / "docs/sites.md").read_text()
    blocks = re.findall(r"(?ms)^```yaml\n(.*?)^```$", manual)
    assert [read(block).format for block in blocks] == ["sites", "pegasus-sites"]
