"""Which roles may call each operation. `rules/` narrows some further, to what is their own."""

from jobledger.domain.token import Role

_OPERATIONS: dict[tuple[Role, ...], str] = {
    ("viewer", "submitter", "operator", "worker"): """
        access.identity backlog experiments.trial jobs live_output now read_file sites watch""",
    ("viewer", "submitter", "operator"): """
        audit count detail follow head limits newest page policy replay resolve
        sandboxes steps why workers imports.listing
        past.catch_up past.count past.newest past.page past.sites past.time_of past.usage
        past.allocations past.totals past.what_if past.workers
        experiments.best experiments.curve experiments.overview experiments.overviews
        pipelines.get pipelines.lineage pipelines.models pipelines.status
        pipelines.statuses pipelines.steps experiments.get experiments.trials
        feeds.drop_subscription feeds.lags feeds.reset_subscription feeds.save feeds.subscribe
        feeds.subscriptions""",
    ("submitter", "operator"): """
        control put_sandbox submit tidy
        pipelines.retry pipelines.review pipelines.start pipelines.stop
        experiments.ask experiments.start experiments.steer experiments.tell""",
    ("submitter", "operator", "worker"): "join leave put_file sync",
    ("operator",): """
        access.grant access.revoke access.tokens add_sites change_limits rebuild set_policy set_site
        feeds.add_webhook feeds.remove_webhook feeds.reset_webhook feeds.retry_webhook
        feeds.rotate_webhook feeds.webhook feeds.webhooks
        imports.deliver imports.retract past.compare past.rebuild
        proof.catch_up proof.export proof.tree_head proof.verify
        retention.clean retention.keep_up""",
    (): "past.grant_views proof.restore",
}
ROLES = {name: roles for roles, names in _OPERATIONS.items() for name in names.split()}
