"""What the parts of the batch executor share: the way to the cluster, and the way to the worker."""

from collections.abc import Callable, Iterable
from functools import cached_property

from jobledger.adapters.executors import tokens
from jobledger.adapters.executors.batch import settings
from jobledger.adapters.executors.batch.attempt import Attempt, Phase
from jobledger.adapters.executors.batch.mailbox import Mailbox
from jobledger.adapters.executors.batch.scheduler import Scheduler
from jobledger.adapters.executors.batch.shell import Shell
from jobledger.adapters.executors.batch.spool import Spool
from jobledger.adapters.executors.contract import AttemptId, Observations, Workplace
from jobledger.adapters.executors.local.transfers import Transfers

MakeScheduler = Callable[[Shell, settings.Settings], Scheduler]


class Cluster:
    """Only the driver's thread changes it."""

    def __init__(self, workplace: Workplace, make: MakeScheduler) -> None:
        self.workplace = workplace
        self.settings = settings.read(workplace.site.description)
        self.shell = Shell(self.settings)
        self.scheduler = make(self.shell, self.settings)
        self.attempts: dict[AttemptId, Attempt] = {}
        #: The tokens of attempts whose jobs are known to be over, until their files are swept.
        self.settled: set[str] = set()
        self.mailbox = Mailbox()
        self.transfers = Transfers(workplace.open_port, self.mailbox.wake.set)

    @cached_property
    def spool(self) -> Spool:
        name = tokens.digest(f"{self.workplace.ledger}/{self.workplace.site.name}")
        return Spool.open(self.shell, self.settings, name)

    def outbox(self, token: str) -> str:
        return f"{self.workplace.directory}/{token}.out"

    def among(self, *phases: Phase) -> list[Attempt]:
        return [attempt for attempt in self.attempts.values() if attempt.phase in phases]

    def ledger_time(self, cluster_time: int) -> int:
        return self.workplace.ledger_time((cluster_time + self.spool.offset) * 1000)

    def tell(self, news: Observations, done: Iterable[Attempt] = ()) -> None:
        """`done` are held no longer, once the worker has taken this."""
        ids = []
        for attempt in done:
            attempt.phase = Phase.DONE
            ids.append(self.attempts.pop(attempt.id).id)
        self.mailbox.tell(news, ids)

    def close(self) -> None:
        self.transfers.close()
        self.shell.close()
        self.mailbox.close()
