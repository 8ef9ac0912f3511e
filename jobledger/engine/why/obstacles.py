"""What stands between a waiting job and each site, by the matcher's own code."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from jobledger.domain.capacity import Resources
from jobledger.domain.job.state import Job
from jobledger.domain.matching import requirements, wording
from jobledger.domain.matching.matcher import Matcher
from jobledger.domain.matching.meters import Meter
from jobledger.domain.matching.ranking import arrival
from jobledger.domain.quantities import format_size
from jobledger.domain.site import black_holes
from jobledger.domain.site.state import Site
from jobledger.engine.messages import CHUNK, Reason
from jobledger.engine.why import pilots, place
from jobledger.engine.why.moment import Moment

NEVER = "can never run unless a site or a limit is changed"
_MOST_NAMED = 3
#: Playing a round of matching is the dear part, so it is done for only so many sites.
_MOST_ROUNDS = 3
_ANY_WORKER = Resources(1 << 62, 1 << 62, 1 << 62)


class Obstacles:
    def __init__(self, moment: Moment, job: Job, is_ready: bool) -> None:
        self._moment, self._job, self._is_ready = moment, job, is_ready
        self._rounds = 0
        #: Where it has live workers that are big enough, and so a place in a queue.
        self._queues: list[Site] = []

    def reasons(self) -> Iterator[Reason]:
        sites = self._moment.sites
        unfit = {site.name: self._unfitness(site) for site in sites}
        fit = [site for site in sites if not unfit[site.name]]
        if not fit:
            yield from _by_site([(name, why) for name, why in unfit.items() if why])
            yield Reason("never", f"it {NEVER}")
            return
        found = [(site.name, reason) for site in fit for reason in self._at(site)]
        if not any(self._workers(site) for site in fit):
            found = [(name, reason) for name, reason in found if reason.code != "no-worker"]
            option = "" if any(s.name == "local" for s in fit) else f" --site {fit[0].name}"
            remedy = f"start one with `jobledger worker{option}`"
            yield Reason("no-worker", f"no worker is alive to run it: {remedy}")
        elif not self._is_ready:
            # It waits for something else, and then has somewhere to go.
            found = [(n, r) for n, r in found if r.code != "no-worker" or n in self._by_site]
        yield from _by_site(found)
        if self._is_ready:
            # Sites that it did not ask for, or that run nothing, go without saying.
            asked = self._job.needs.sites
            others = (s.name for s in sites if s.executor and (not asked or s.name in asked))
            yield from _by_site([(name, why) for name in others if (why := unfit[name])])
            for site in self._queues[:1]:
                yield place.in_queue(self._moment, self._matcher(site), self._job)

    def can_ever_run(self) -> bool:
        return not all(map(self._unfitness, self._moment.sites))

    def _meters(self, site: Site) -> Sequence[Meter]:
        return self._moment.meters.of(self._job, site.name)

    def _unfitness(self, site: Site) -> Reason | None:
        if reason := requirements.exclusion(self._job, site):
            return Reason("no-site", reason)
        for meter in self._meters(site):
            if not meter.is_soft and not meter.room({}):
                return Reason(meter.source, wording.is_too_small(meter))
        return None

    @cached_property
    def _by_site(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for worker, joined in self._moment.workers.items():
            if joined.is_for(self._job):
                found.setdefault(joined.site, []).append(worker)
        return found

    def _workers(self, site: Site) -> list[str]:
        return self._by_site.get(site.name, [])

    def _matcher(self, site: Site, worker: str = "") -> Matcher:
        moment = self._moment
        capacity = moment.workers[worker].capacity if worker else _ANY_WORKER
        return Matcher(worker, capacity, site, moment.policy, moment.meters)

    def _at(self, site: Site) -> Iterator[Reason]:
        moment, needs = self._moment, self._job.needs
        if site.state != "open" and site.mark:
            done = "drained" if site.state == "draining" else "banned"
            yield Reason(site.state, f"the site was {done} {wording.by(site.mark)}")
            return
        full = [m for m in self._meters(site) if not m.room(moment.used)]
        for meter in full:
            code = "soft-limit" if meter.is_soft else meter.source
            yield Reason(code, wording.is_full(meter, moment.used.get(meter.key, 0)))
        workers = {name: moment.workers[name] for name in self._workers(site)}
        if not workers:
            yield Reason("no-worker", "no worker is alive")
            # Starting one on such a node would not help.
            for barred in site.quarantines:
                if not black_holes.may_probe(
                    barred, moment.held_at(site.name, barred.node), moment.now
                ):
                    yield Reason("quarantine", wording.is_quarantined(barred))
            return
        awaited = pilots.awaited(self._job, site, workers.values(), moment.now)
        if awaited and self._is_ready:
            yield awaited
        workers = {
            name: each
            for name, each in workers.items()
            if pilots.would_take(each, self._job, site, moment.now)
        }
        if not workers:
            if not awaited:
                yield Reason("no-worker", pilots.unfit(self._job, site))
            return
        able = {name: each for name, each in workers.items() if each.capacity.room_for(needs)}
        if not able:
            largest = max(workers.values(), key=lambda joined: joined.capacity.cpus)
            lack = largest.capacity.shortfall(needs)
            yield Reason("too-big", f"no live worker is big enough: {lack} on {largest.host}")
            return
        shut = {
            name: under
            for name, joined in able.items()
            if joined.only is None and (under := site.quarantine_of(joined.host))
            if not black_holes.may_probe(under, moment.held_at(site.name, under.node), moment.now)
        }
        for under in dict.fromkeys(shut.values()):
            yield Reason("quarantine", wording.is_quarantined(under))
        if self._is_ready:
            self._queues.append(site)
            if len(shut) < len(able) and all(meter.is_soft for meter in full):
                yield from self._room(site, [name for name in able if name not in shut])

    def _room(self, site: Site, workers: Sequence[str]) -> Iterator[Reason]:
        moment, needs = self._moment, self._job.needs
        free = {worker: self._free(worker) for worker in workers}
        worker = max(workers, key=lambda name: (free[name].room_for(needs), free[name].cpus))
        host, left = moment.workers[worker].host, free[worker]
        if not left.room_for(needs):
            has = f"{max(left.cpus, 0)} CPUs"
            has += f", {format_size(max(left.memory, 0))}" if needs.memory else ""
            has += f", {max(left.gpus, 0)} GPUs" if needs.gpus else ""
            wants = [str(needs.cpus), *[format_size(needs.memory or 0)] * bool(needs.memory)]
            wants += [str(needs.gpus)] * bool(needs.gpus)
            yield Reason(
                "busy", f"{host} has the most room, {has}, and it needs {', '.join(wants)}"
            )
        elif self._rounds < _MOST_ROUNDS and moment.workers[worker].only is None:
            self._rounds += 1
            matcher = self._matcher(site, worker)
            scene = moment.scene(site)
            room = replace(pilots.room(moment.workers[worker], moment.now), free=left)
            plan = matcher.match(moment.heads(matcher), room, scene, moment.now, CHUNK)
            keys: dict[Hashable, str] = {None: f"the room on {host}"}
            keys |= {m.key: f"the free {m.limit.rule.resource}" for m in self._meters(site)}
            is_given = any(arrival(job) == arrival(self._job) for job in plan.jobs)
            if not is_given and site.name not in moment.crowded:
                for key, kept in plan.reservations.items():
                    if key in keys and kept.job.shape != self._job.shape:
                        yield Reason("reserved", wording.is_kept(kept, keys[key]))

    def _free(self, worker: str) -> Resources:
        free = self._moment.workers[worker].capacity
        for job in self._moment.by_worker.get(worker, ()):
            free = free.less(job.needs)
        return free


def _by_site(found: Sequence[tuple[str, Reason]]) -> Iterator[Reason]:
    """A reason that holds at many sites is given once."""
    sites: dict[Reason, list[str]] = {}
    for name, reason in found:
        sites.setdefault(reason, []).append(name)
    for reason, names in sites.items():
        where = "site " + names[0] if len(names) == 1 else "sites " + ", ".join(names[:_MOST_NAMED])
        if len(names) > _MOST_NAMED:
            where += f" and {len(names) - _MOST_NAMED} more"
        prefix = "not at" if reason.code == "no-site" else "at"
        yield Reason(reason.code, f"{prefix} {where}: {reason.message}")
