"""The policy, limits and tokens that the work runs under."""

from pathlib import Path

from chaos.work.journal import Journal
from jobledger import Ledger

SLOTS = 4
STALL_AFTER, LOST_AFTER = 2, 1
#: The most jobs that may run at once: of the project `narrow`, and in all.
NARROW, ALL = 2, 48


def set_up(url: str, directory: Path) -> tuple[str, str]:
    """Gives a token for clients, and one for workers."""
    Journal(directory / "limits.jsonl").write(project="narrow", most=NARROW)
    Journal(directory / "limits.jsonl").write(project=None, most=ALL)
    with Ledger.open(url, home=directory / "rig") as ledger:
        ledger.set_policy(
            stall_after=STALL_AFTER, lost_after=LOST_AFTER, infrastructure_retries=8,
            backoff=0.1, backoff_factor=2, backoff_max=2,
            keep_output=2, keep_sandboxes=0, keep_rerun_sandboxes=0,
        )  # fmt: skip
        ledger.set_limits(f"max_run=[o:PBS_ALL={ALL}],[p:narrow={NARROW}]")
        return (
            ledger.create_token("root", "operator").token,
            ledger.create_token("nodes", "worker", site="local").token,
        )


def release_all(url: str) -> None:
    """A hold that its client had given up on can arrive after the release that followed it."""
    with Ledger.open(url) as ledger:
        ledger.release(state="held")
