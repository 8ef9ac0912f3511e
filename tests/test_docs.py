"""The manual's examples run, and its references are complete."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import jsonschema
import pytest
from ruamel.yaml import YAML

from jobledger import Cause, EventInfo, JobInfo, JobSpec, State, read_file
from jobledger.adapters.formats import native
from jobledger.cli import main
from jobledger.domain.policy.state import Policy
from jobledger.domain.registry import EVENTS
from jobledger.domain.sanity import CHECKS
from tests.conftest import tool

ROOT = Path(__file__).resolve().parents[1]
DOCS, EXAMPLES = ROOT / "docs", ROOT / "examples"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
GUIDES = sorted(DOCS.glob("from/*.md"))


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", page.read_text())


def shell(line):
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-c", line],
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, f"{line}\n{done.stdout}"
    return done.stdout


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_a_pages_python_runs(page, db):
    program = "\n".join(blocks(page, "python"))
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def follow(page):
    """Save the files that it says to, and compare what its commands print with what it shows."""
    files = re.findall(r"(?ms)^Save this as `(.*?)`.*?^```\w+\n(.*?)^```$", page.read_text())
    for name, text in files:
        Path(name).write_text(text)
    steps = re.split(r"(?m)^\$ ", "".join(blocks(page, "console")))[1:]
    assert steps
    for step in steps:
        line, _, shown = step.partition("\n")
        printed = shell(line)
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


def test_the_quickstart_prints_what_it_shows(private_cli):
    follow(DOCS / "quickstart.md")


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_guides_example_prints_what_it_shows(page, db, workdir):
    if page.stem == "sagemaker":
        tool("bwrap")
        shutil.copytree(EXAMPLES / "sagemaker", workdir, dirs_exist_ok=True)
    follow(page)


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_guides_table_names_real_commands_and_options(page):
    table = page.read_text().partition("## Commands")[2].partition("\n## ")[0]
    cells = re.findall(r"(?m)^\|.*\|(.*)\|$", table)[2:]
    assert cells
    for line in re.findall(r"`(.*?)`", "".join(cells)):
        command, words = main, shlex.split(line)
        while isinstance(command, click.Group):
            command = command.get_command(None, words.pop(0))
        options = {name for option in command.params for name in option.opts}
        assert {word for word in words if re.match(r"--?\w", word)} <= options, line


def readme_lines(section):
    text = (ROOT / "README.md").read_text().split("\n## ")[section]
    return "".join(re.findall(r"(?ms)^```sh\n(.*?)^```$", text)).replace("\\\n", "").splitlines()


def test_the_readmes_commands_run(ledger):
    printed = [shell(line) for line in readme_lines(0) if line.startswith("jobledger ")]
    assert (printed[0], printed[-2]) == ("hello\n", "7\n")
    assert ledger.count() == ledger.count(state="succeeded") > 1


@pytest.mark.parametrize("scheduler", [0, 1], ids=["slurm", "pbs"])
def test_the_readmes_path_from_a_clusters_logs_gives_answers(db, workdir, scheduler):
    lines = readme_lines(1)
    start, end = 1_772_200_000, 1_772_560_000
    row = {"JobID": 4711, "User": "ann", "Account": "physics", "State": "CANCELLED by 1007"}
    row |= {"Submit": start, "Start": start, "End": end, "AllocTRES": "cpu=2,node=1"}
    columns = re.search(r"--format (\S+)", lines[0])[1].split(",")
    (workdir / "printed").write_text(
        "|".join(columns) + "\n" + "|".join(str(row.get(name, "")) for name in columns) + "\n"
    )
    (workdir / "accounting").mkdir()
    (workdir / "accounting/20260303").write_text(
        "03/03/2026 17:46:40;D;4711.server;requestor=1007@login\n"
        f"03/03/2026 17:46:40;E;4711.server;user=ann account=physics ctime={start} start={start} "
        f"end={end} Exit_status=271 Resource_List.ncpus=2\n"
    )
    shell(
        "sacct() { cat printed; }; " + lines[scheduler].replace("/var/spool/pbs/server_priv/", "")
    )
    usage, why, running, _, _ = map(shell, lines[2:])
    assert "physics" in usage and "2026-03" in usage and "1007" in why and "running" in running


@pytest.mark.parametrize(
    ("line", "printed"),
    [
        ("jobledger run {}/sweep.yaml", "6 squared is 36"),
        ("jobledger run --site local {}/hello.slurm && cat hello-1.out", "hello from hello"),
        ("python {}/functions.py", "2262 primes"),
    ],
)
def test_the_examples_run(db, line, printed):
    assert printed in shell(line.format(f"'{EXAMPLES}'"))


def test_the_yaml_shown_is_read_and_fits_the_schema(workdir):
    for text in [*blocks(DOCS / "job-files.md", "yaml"), (EXAMPLES / "sweep.yaml").read_text()]:
        (workdir / "job.yaml").write_text(text)
        assert read_file("job.yaml").specs
        jsonschema.validate(YAML(typ="safe").load(text), native.schema())


def test_the_published_schema_is_current(workdir):
    published = (DOCS / "job.schema.json").read_text()
    assert published == shell("jobledger schema"), "jobledger schema > docs/job.schema.json"


def test_every_event_is_described_with_its_fields():
    rows = re.findall(r"(?m)^\| `(\w+\.[\w-]+)` \|([^|]*)\|", (DOCS / "events.md").read_text())
    described = {name: tuple(fields.strip(" `").split()) for name, fields in rows}
    assert described == {name: kind.__struct_fields__ for name, kind in EVENTS.items()}


def command_names():
    for name in main.list_commands(None):
        command = main.get_command(None, name)
        is_group = isinstance(command, click.Group)
        yield from (f"{name} {each}" for each in command.commands) if is_group else [name]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("commands.md", [*command_names(), " ".join(JobInfo.__struct_fields__)]),
        ("events.md", EventInfo.__struct_fields__),
        ("job-files.md", JobSpec.model_fields),
        ("running-jobs.md scheduling.md", [*Policy.__struct_fields__, *CHECKS, *Cause]),
    ],
)
def test_a_reference_names_everything(page, names):
    text = "".join((DOCS / each).read_text() for each in page.split())
    assert [name for name in names if not re.search(f"`{name}[` ]", text)] == []


def test_the_diagram_has_every_state():
    [diagram] = blocks(DOCS / "architecture.md", "mermaid")
    assert set(re.findall(r"--> (\w+)", diagram)) == set(State)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
