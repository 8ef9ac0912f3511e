"""Which of a ledger's jobs are running, by SageMaker's lists."""

import logging
from datetime import UTC, datetime, timedelta

from jobledger.adapters.executors.sagemaker import kinds
from jobledger.adapters.executors.sagemaker.aws import Json, Rejected, Service

#: A stray job that is older than this when a worker starts is not found.
_OLDEST = timedelta(days=30)
#: For a job that shows in a list later than a newer one.
_SLACK = timedelta(minutes=5)
_PAGE = 100

logger = logging.getLogger("jobledger.worker")


class Roster:
    """SageMaker filters a page after it has cut it, so a filtered list is the account's whole past.

    This reads from the newest job back, as far as the oldest that may still be running.
    """

    def __init__(self, service: Service, kind: kinds.Kind, ledger: str) -> None:
        self._service, self._kind, self._ledger = service, kind, ledger
        self._since = datetime.now(UTC) - _OLDEST
        self._begin()

    def running(self, most_pages: int | None = None) -> dict[str, Json]:
        """Their rows, by name. After an `Outage` it goes on from the page that failed."""
        try:
            while self._read_page():
                if most_pages is not None and self._pages >= most_pages:
                    break
            else:
                times = [row["CreationTime"] for row in self._rows.values()]
                if oldest := min(times, default=self._newest):
                    self._since = max(self._since, oldest - _SLACK)
        except Rejected as rejected:
            # Its jobs are then described one by one.
            logger.debug("cannot list %ss: %s", self._kind.noun, rejected)
        rows = self._rows
        self._begin()
        return rows

    def _begin(self) -> None:
        self._rows: dict[str, Json] = {}
        self._newest: datetime | None = None
        self._place: Json = {}
        self._pages = 0

    def _read_page(self) -> bool:
        """True if the next one is wanted."""
        kind = self._kind
        page = self._service.call(
            f"List{kind.noun}s",
            SortBy="CreationTime", SortOrder="Descending", MaxResults=_PAGE, **self._place,
        )  # fmt: skip
        rows = page[f"{kind.noun}Summaries"]
        for row in rows:
            self._newest = self._newest or row["CreationTime"]
            if row[kind.status] == "InProgress" and kinds.attempt_of(self._ledger, row[kind.name]):
                self._rows[row[kind.name]] = row
        self._place, self._pages = {"NextToken": page.get("NextToken")}, self._pages + 1
        is_past = rows and rows[-1]["CreationTime"] < self._since
        return bool(page.get("NextToken")) and not is_past
