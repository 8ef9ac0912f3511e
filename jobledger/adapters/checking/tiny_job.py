"""A tiny job of the ledger's own, from its submission until its output is back."""

import os
import threading
import time

from jobledger.adapters.checking.finding import Fault
from jobledger.adapters.client.running import Running
from jobledger.domain.errors import JobledgerError
from jobledger.domain.event import PRESENT
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import FINAL, SUCCEEDED
from jobledger.domain.site.state import Site

_FILE = "check.txt"
#: How long a stopping worker is given to take the job back from the site.
_LAST_WORDS = 30


def run(ledger: Running, site: Site, deadline: float) -> str:
    began, word = time.monotonic(), os.urandom(8).hex()
    outputs = (_FILE,) if _returns_files(site) else ()
    spec = Spec(
        command=("sh", "-c", " | tee ".join((f"echo {word}", *outputs))), name="site-check",
        sites=(site.name,), walltime=min(120, site.description.walltime or 120), retries=0,
        outputs=outputs, fresh_directory=bool(outputs),
    )  # fmt: skip
    try:
        id = ledger.submit(spec).id
    except JobledgerError as error:
        raise Fault(f"it was refused: {error}", "run the check as one who may submit") from None
    _work(ledger, site, id, deadline)
    try:
        returned = [ledger.logs(id), *(ledger.output(id, name) for name in outputs)]
    except JobledgerError:
        returned = [b""]
    if not all(word.encode() in each for each in returned):
        raise Fault(
            f"job {id} succeeded, but its output did not come back",
            f"see `jobledger show {id}`, and check that the site's scratch directory is shared",
        )
    return f"job {id} ran, and its output came back in {time.monotonic() - began:.1f} s"


def _returns_files(site: Site) -> bool:
    """SageMaker shares none with the worker, and a pod only by way of the site's storage."""
    if site.executor == "kubernetes":
        return "storage" in map(str.lower, site.description.options)
    return site.executor != "sagemaker"


def _work(ledger: Running, site: Site, id: str, deadline: float) -> None:
    """With a worker of its own, so that the check needs none to be running."""
    worker, errors = ledger.worker(site=site.name, only=[id], grace=0), []

    def work() -> None:
        try:
            worker.run()
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=work, name="jobledger-check", daemon=True)
    thread.start()
    try:
        while True:
            detail = ledger.port.detail(id, PRESENT)
            if detail.job.state is SUCCEEDED:
                return
            # A retry would only say the same again, later.
            if detail.job.state in FINAL or detail.job.cause:
                raise Fault(
                    f"job {id} failed: {detail.job.message}",
                    f"`jobledger why {id}` and `jobledger logs {id} --stderr` say more",
                )
            if errors:
                raise Fault(
                    f"a worker cannot start: {errors[0]}",
                    f"see the site's options with `jobledger site show {site.name}`",
                )
            if time.monotonic() > deadline:
                why = "; ".join(each.message for each in ledger.port.why(id, PRESENT).reasons)
                raise Fault(
                    f"job {id} had not ended at the time-out: {why}",
                    "if the site is only busy, give a longer --timeout",
                )
            time.sleep(0.1)
    finally:
        ledger.cancel(id, reason="the site's check is over")
        worker.stop()
        thread.join(_LAST_WORDS)
