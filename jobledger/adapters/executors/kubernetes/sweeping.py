"""Removing what dead workers of this ledger and site left on the cluster."""

import asyncio
import logging
import os
import shutil
from contextlib import suppress

from jobledger.adapters.executors import tokens
from jobledger.adapters.executors.kubernetes import kinds, naming
from jobledger.adapters.executors.kubernetes.api import Rejected
from jobledger.adapters.executors.kubernetes.cluster import Cluster
from jobledger.adapters.executors.kubernetes.kinds import Kind
from jobledger.adapters.executors.kubernetes.steps import BENCH
from jobledger.domain.job.state import ACTIVE

_EVERY = 60

logger = logging.getLogger("jobledger.worker")


async def keep_sweeping(cluster: Cluster, storage: str | None) -> None:
    while True:
        await sweep(cluster, f"{naming.SITE}={cluster.labels[naming.SITE]}", storage)
        await asyncio.sleep(_EVERY)


async def sweep(cluster: Cluster, selector: str, storage: str | None = None) -> None:
    """The ledger says what is left over, so a live worker's attempts are safe."""
    api, ledger = cluster.api, cluster.workplace.ledger
    found: dict[str, list[Kind]] = {}
    for kind in kinds.ALL:
        # A worker need not be allowed to list the kinds that its jobs never use.
        with suppress(Rejected):
            if served := await api.served(kind):
                for item in await api.find(served, selector, is_brief=True):
                    token = item["metadata"]["labels"].get(naming.ATTEMPT, "")
                    if "deletionTimestamp" not in item["metadata"]:
                        found.setdefault(token, []).append(served)
    with suppress(OSError):
        for name in await asyncio.to_thread(os.listdir, storage) if storage else ():
            found.setdefault(name.removesuffix(BENCH), [])
    others = found.keys() - cluster.observers.keys()
    ids = {token: id for token in others if (id := tokens.attempt_of(ledger, token))}
    if not ids:
        return
    jobs = await cluster.transfer(lambda port: port.jobs([job for job, _ in ids.values()]))
    active = {(job.id, job.attempt) for job in jobs if job.state in ACTIVE}
    for token, id in ids.items():
        if id not in active and token not in cluster.observers:
            try:
                await cluster.delete(token, list(dict.fromkeys(found[token])))
            except Rejected as rejected:
                logger.warning("cannot remove %s, which a dead worker left: %s", token, rejected)
                continue
            for name in (token, token + BENCH) if storage else ():
                await asyncio.to_thread(shutil.rmtree, f"{storage}/{name}", True)
