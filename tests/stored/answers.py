"""What a ledger says of each kind of thing in it, less wording and what changes by itself."""

from msgspec import json, structs

from jobledger.adapters.client.views import AttemptInfo

_PASSING = ("reasons", "running_seconds")


def _without(things, *names):
    return [{k: v for k, v in structs.asdict(each).items() if k not in names} for each in things]


def answers(ledger):
    jobs = list(ledger.jobs())
    experiments, pipelines = ledger.experiments(), ledger.pipelines()
    found = {
        "events": list(ledger.audit()),
        "jobs": jobs,
        "attempts": {
            job.id: list(map(AttemptInfo.of, ledger.port.detail(job.id, ledger.cut()).attempts))
            for job in jobs
        },
        "counts halfway": ledger.counts(position=ledger.port.head() // 2),
        "experiments": _without(experiments, *_PASSING),
        "trials": [ledger.experiment(each.id).trials() for each in experiments],
        "pipelines": _without(pipelines, *_PASSING),
        "steps": [ledger.pipeline(each.id).steps() for each in pipelines],
        "models": ledger.models(),
        "sites": ledger.sites(),
        "policy": ledger.policy(),
        "limits": ledger.limits(),
        "imports": ledger.imports(),
        "sandboxes": ledger.port.sandboxes(),
        # A restore leaves tokens and webhooks void.
        "tokens": _without(ledger.tokens(), "state"),
        "webhooks": [(each.name, each.types, each.added_at) for each in ledger.webhooks()],
    }
    return json.decode(json.encode(found))
