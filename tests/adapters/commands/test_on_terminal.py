import re

from jobledger import JobSpec

HOSTILE = "a\x1b]0;title\x07\x1b[2J\x9b1m\u202eb"


def uncoloured(text):
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def test_list_shows_the_newest_page_with_an_array_as_one_row(on_terminal, ledger):
    ledger.submit_many(JobSpec(command=["true"]) for _ in range(30))
    ledger.submit(JobSpec(command=["true"], name="sweep", array="1-40"))
    ledger.cancel("31[2]")
    header, *rows, notice = uncoloured(on_terminal("list")).splitlines()
    assert header.split()[:3] == ["ID", "NAME", "STATE"]
    assert [row.split()[0] for row in rows] == [*map(str, range(7, 31)), "31[]"]
    assert rows[-1].endswith("39 waiting, 1 cancelled")
    assert "newest 25" in notice


def test_colour_and_local_times_are_for_terminals_only(cli, on_terminal, ledger):
    job = ledger.submit(JobSpec(command=["true"], hold=True))
    assert "\x1b[33mheld" in on_terminal("list")
    shown = on_terminal("list", NO_COLOR="1", TZ="XXX-5")
    assert "\x1b" not in shown
    assert f" {(job.submitted_at.hour + 5) % 24:02}:{job.submitted_at:%M:%S}" in shown
    piped = cli("list").stdout
    assert "\x1b" not in piped
    assert f"{job.submitted_at:%Y-%m-%dT%H:%M:%S}Z" in piped


def test_wide_and_combining_characters_keep_the_columns_aligned(cli, ledger):
    ledger.submit_many(JobSpec(command=["true"], name=n) for n in ("abcd", "解析", "cafe\u0301"))
    rows = cli("list").stdout.splitlines()[1:]
    assert [row.index("waiting") - rows[0].index("waiting") for row in rows] == [0, -2, 1]


def test_what_users_wrote_cannot_drive_the_terminal(cli, on_terminal, ledger):
    script = 'printf %s "$0"; printf %s "$0" >&2; exit 1'
    spec = JobSpec(command=["sh", "-c", script, HOSTILE], name=HOSTILE, labels={HOSTILE: HOSTILE})
    ledger.submit(spec)
    ledger.hold(1, reason=HOSTILE)
    ledger.release(1)
    ledger.work(until_idle=True)
    for line in ("list", "list --csv", "show 1", "history 1", "why 1", "logs 1", "audit"):
        shown = uncoloured(on_terminal(*line.split()))
        assert r"a\x1b]0;title" in shown, line
        assert not set(shown) & set("\x1b\x07\x9b\u202e"), line
    assert not set(on_terminal("show", 1, "--json")) & set("\x1b\x07\x9b")
    assert cli.json("show", 1)[0]["name"] == cli("logs", 1).stdout == HOSTILE


def test_a_jobs_colours_are_let_through(on_terminal):
    assert on_terminal("run", "--", "printf", r"\033[31mred\033[0m") == "\x1b[31mred\x1b[0m"


def test_a_change_by_filter_shows_the_count_and_asks(cli, on_terminal, ledger):
    ledger.submit_many(JobSpec(command=["true"], name=name) for name in ("a", "a", "b"))
    assert "Cancel 2 jobs? [y/N]" in on_terminal("cancel", "--name", "a", typed="n\n", status=1)
    assert "add --yes" in cli("cancel", "--name", "a", status=2).stderr
    assert ledger.count(state="waiting") == 3
    assert "Cancelled 2 jobs: 1 2" in on_terminal("cancel", "--name", "a", typed="y\n")
    assert cli("cancel", "--state", "waiting", "--yes").stdout == "Cancelled 1 job: 3\n"
