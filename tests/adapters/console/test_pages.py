"""The main paths, in a real browser."""

import json
import subprocess
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from jobledger import JobSpec

expect.set_options(timeout=30_000)
PAGES = ("Overview", "Jobs", "Sites", "Experiments", "Pipelines", "Audit", "Usage")


def tiles(page):
    found = {
        tile.get_attribute("data-state"): int(tile.inner_text().replace(",", ""))
        for tile in page.locator("[data-state]").all()
    }
    return {state: count for state, count in found.items() if count}


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    expect(page.locator("h1")).to_contain_text(name)
    expect(page.locator(".waiting-for")).to_have_count(0)


def slide(page, *moment):
    with page.expect_navigation():
        page.locator("#slider").fill(str(int(datetime(*moment, tzinfo=UTC).timestamp())))


@pytest.fixture
def history(cli):
    """Twelve jobs, one submitted each hour, which wait for two hours and run for three."""
    lines = ["JobID|JobName|User|AllocCPUS|Submit|Start|End|State|ExitCode"]
    for n in range(12):
        times = "|".join(f"2024-03-01T{n + later:02}:00:00" for later in (0, 2, 5))
        lines.append(f"{n + 1}|fit|physics|4|{times}|{'COMPLETED|0:0' if n % 3 else 'FAILED|1:0'}")
    Path("sacct.txt").write_text("\n".join(lines) + "\n")
    cli("import", "sacct.txt", "--site", "hpc", "--timezone", "UTC")


def test_an_empty_ledger_says_what_to_do(console):
    page = console()
    expect(page.locator(".empty")).to_contain_text("jobledger run -- echo hello")
    for name in PAGES:
        go(page, name)
    assert "token" not in page.url


def test_the_slider_finds_the_counts_of_list_as_of(history, console, cli):
    page, seen = console(), []
    for hour in (3, 7, 14):
        slide(page, 2024, 3, 1, hour, 30)
        [moment] = parse_qs(urlsplit(page.url).query)["as_of"]
        assert moment == f"2024-03-01T{hour:02}:30:00Z"
        assert tiles(page) == Counter(job["state"] for job in cli.json("list", "--as-of", moment))
        seen.append(tiles(page))
    assert seen[1] == {"waiting": 2, "running": 3, "succeeded": 2, "failed": 1}
    assert seen[0] != seen[1] != seen[2]

    with page.expect_navigation():
        page.get_by_label("Which past").select_option("known_at")
    expect(page.locator(".empty")).to_contain_text("known only from its import on")
    page.get_by_role("link", name="Back to now").click()
    expect(page.locator("[data-state=succeeded]")).to_have_text("8")


def test_the_moment_follows_every_link_and_offers_no_action(history, console, ledger):
    ledger.submit(JobSpec(command=["true"]))
    page = console()
    go(page, "Jobs")
    expect(page.get_by_role("button", name="Cancel")).to_have_count(1)
    slide(page, 2024, 3, 1, 7, 30)
    for name in PAGES:
        go(page, name)
        expect(page.locator("#moment")).to_have_text("2024-03-01 07:30:00 UTC")
        expect(page.locator("main button[name=action], main [name=csrf]")).to_have_count(0)
    go(page, "Sites")
    expect(page.locator("main")).to_contain_text("12 CPUs held, by 3 jobs")
    go(page, "Jobs")
    expect(page.locator("tbody tr")).to_have_count(8)

    colleague = console(ledger.create_token("colleague", "viewer").token)
    colleague.goto(page.url)
    expect(colleague.locator("tbody tr")).to_have_count(8)


def test_the_slider_moves_by_keyboard(history, console):
    page = console()
    page.locator("#slider").focus()
    with page.expect_navigation():
        page.keyboard.press("ArrowLeft")
    assert "as_of=" in page.url
    expect(page.locator("#slider")).to_be_focused()


def test_filters_pages_and_bulk_actions(console, ledger):
    ledger.submit_many(JobSpec(command=["true"], name="ab"[n % 2]) for n in range(60))
    page = console()
    go(page, "Jobs")
    page.get_by_role("link", name="Next 50").click()
    expect(page.locator("tbody tr")).to_have_count(10)

    page.get_by_label("Job 3", exact=True).check()
    page.get_by_role("button", name="Hold").click()
    expect(page.locator(".notice")).to_have_text("Held 1 job.")

    page.get_by_label("Name").fill("b")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("tbody tr")).to_have_count(30)
    page.get_by_label("Which jobs").select_option("all")
    page.get_by_label("Reason").fill("wrong input")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("h2")).to_have_text("Cancel 30 jobs?")
    assert ledger.counts() == {"waiting": 59, "held": 1}
    page.get_by_role("button", name="Yes, cancel them").click()
    expect(page.locator(".notice")).to_have_text("Cancelled 30 jobs.")
    assert ledger.counts() == {"waiting": 29, "held": 1, "cancelled": 30}

    page.goto("audit?type=job.cancelled&job=2")
    expect(page.locator("tbody tr")).to_contain_text("wrong input")


def test_a_jobs_page_follows_its_output_to_the_end(console, cli):
    script = "echo first; until [ -e go ]; do sleep 0.05; done; echo second; exit 3"
    cli("submit", "--", "sh", "-c", script)
    page = console()
    page.goto("jobs/1")
    expect(page.locator(".reasons")).to_contain_text("worker")
    cli.start("worker", "--until-idle")
    expect(page.locator("[data-stream=stdout]")).to_have_text("first")
    Path("go").touch()
    expect(page.locator("h1")).to_contain_text("failed")
    expect(page.locator("[data-stream=stdout]")).to_have_text("first second")


def test_the_demo_is_lively_in_the_dark_on_a_narrow_screen(private_cli, visit):
    demo = private_cli.start("demo", "--serve", "--json", stdout=subprocess.PIPE)
    try:
        link = json.loads(demo.stdout.readline())["link"]
        page = visit(link, viewport={"width": 380, "height": 800}, color_scheme="dark")
        for name in PAGES:
            go(page, name)
            assert page.evaluate("document.documentElement.scrollWidth") <= 380, name

        def arrive(path, state):
            for _ in range(100):
                page.goto(path)
                if state in page.locator("h1").inner_text():
                    return
                page.wait_for_timeout(300)
            pytest.fail(page.locator("main").inner_text())

        arrive("experiments/1", "finished")
        expect(page.get_by_label("Parallel coordinates").locator("polyline")).to_have_count(24)
        arrive("pipelines/1", "succeeded")
        expect(page.locator("svg").first).to_contain_text("publish")

        background = "getComputedStyle(document.body).backgroundColor"
        dark = page.evaluate(background)
        page.locator("#theme").click()
        assert page.evaluate(background) != dark
    finally:
        demo.terminate()
        assert demo.wait(60) == 0


def test_removed_output_says_when_and_on_whose_word(console, ledger):
    ledger.submit(JobSpec(command="echo hello"))
    ledger.work(until_idle=True)
    ledger.set_policy(keep_output=0)
    ledger.clean()
    page = console()
    page.goto("jobs/1")
    expect(page.locator("[data-job-state]")).to_contain_text("under the policy that")
