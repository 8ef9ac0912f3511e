import json

from msgspec import to_builtins
from msgspec.structs import replace

from jobledger.adapters.client.context import identity
from jobledger.adapters.commands import site_view, site_wording
from jobledger.domain.job.events import Cause
from jobledger.domain.site.events import Evidence, Quarantined
from jobledger.domain.site.state import Quarantine
from tests.conftest import both_ways

CATALOG = """\
pegasus: "5.0"
sites:
  - name: local
    profiles: {env: {A: "\\e[2J"}}
  - name: pool
    profiles: {pegasus: {style: condor}}
"""


@both_ways
def test_a_catalog_is_inspected_and_added_but_not_run(cli, workdir):
    (workdir / "sites.yml").write_text(CATALOG)
    [meaning] = cli.json("inspect", "sites.yml")
    assert [site["name"] for site in meaning["sites"]] == ["local", "pool"]
    assert "condor" in cli("inspect", "sites.yml").stdout
    for command in ("submit", "run"):
        assert "jobledger site add sites.yml" in cli(command, "sites.yml", status=2).stderr
    assert "--update" in cli("site", "add", "sites.yml", status=1).stderr
    done = cli("site", "add", "sites.yml", "--update", "--allow-owner", "ops")
    assert done.stdout.splitlines() == [
        "site local: updated",
        r"  env A: (none) -> \x1b[2J",
        "site pool: added, with executor condor (not installed)",
    ]
    assert "jobledger worker --site pool" in done.stderr
    assert "condor (not installed)" in cli("site", "list").stdout
    assert "jobledger worker --site pool" in cli("site", "show", "pool").stderr
    again = cli.json("site add", "sites.yml", "--update")
    assert [(it["result"], "ops" in it["owners"]) for it in again] == [("unchanged", True)] * 2
    assert "env A: (none) ->" in cli("audit", "--type", "site.changed").stdout


def test_a_mistyped_file_does_not_become_a_site(cli):
    cli("site", "set", "local", "--tag", "ssd")
    assert "No such file" in cli("site", "add", "stes.yml", status=2).stderr
    assert "not a size" in cli("site", "add", "a", "--memory", "64", status=2).stderr
    assert "matlab=1" in cli("site", "add", "a", "--resource", "matlab", status=2).stderr
    assert [site["name"] for site in cli.json("site list")] == ["local"]


@both_ways
def test_a_sites_state_says_who_and_why_at_any_time(cli, ledger):
    cli("site", "add", "a", "--cpus", "4", "--memory", "8gb", "--tag", "ssd")
    assert cli("site", "drain", "a", "--reason", "new disks").stdout == "site a is draining\n"
    then = ledger.port.head()
    cli("site", "set", "a", "--cpus", "8", "--unset", "memory")
    cli("site", "ban", "a")
    cli("site", "open", "a", "--reason", "mended")
    keys = ("state", "state_by", "state_reason", "cpus", "memory_bytes")
    [past], [now] = cli.json("site show", "a", "--position", then), cli.json("site show", "a")
    assert [past[key] for key in keys] == ["draining", identity()[0], "new disks", 4, 8 << 30]
    assert [now[key] for key in keys] == ["open", identity()[0], "mended", 8, None]
    assert "new disks" in cli("site", "show", "a", "--position", then).stdout
    assert "takes no new jobs: new disks" in cli("audit").stdout
    [site] = json.loads(cli("site", "export", "a", "--json").stdout)["sites"]
    assert site["x-jobledger"] == {"executor": "local", "tags": ["ssd"], "cpus": 8}


def test_a_job_that_no_site_fits_is_warned_of_until_one_does(cli, ledger):
    asked = ("--tag", "ssd", "--resource", "matlab=2", "--os", "linux", "--", "true")
    assert "warning: job 1: " in cli("submit", *asked).stderr
    cli("site", "add", "pool", "--executor", "condor", "--os", "linux", "--tag", "ssd",
        "--resource", "matlab=2")  # fmt: skip
    assert "warning" not in cli("submit", *asked).stderr
    cli("worker", "--site", "pool", "--until-idle")
    assert [(job.state, job.site) for job in ledger.jobs()] == [("succeeded", "pool")] * 2


def test_a_quarantine_is_shown_with_its_evidence(ledger, capsys):
    site = replace(ledger.add_site("a").site, quarantines=(Quarantine("n1", 0, 0, 5, 2),))
    [info] = site_view.infos(ledger, [site])
    site_view.show_table([info])
    site_view.show(info, as_json=False)
    shown = capsys.readouterr().out
    assert "open, 1 node quarantined" in shown and "5 jobs of 2 owners failed quickly" in shown
    failure = Evidence("7", 1, "ann", "n1", Cause("signal"), 0, 0.5)
    words = site_wording.EVENTS["site.quarantined"](to_builtins(Quarantined("n1", (failure,), 0)))
    assert words.startswith("node n1: 1 job of 1 owner failed quickly (7); next probe at 1970")
