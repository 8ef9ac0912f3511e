"""Which roles may call each operation. `guard.py` narrows some further, to what is their own."""

from jobledger.domain.token import Role

_OPERATIONS: dict[tuple[Role, ...], str] = {
    ("viewer", "submitter", "operator", "worker"): "access.identity now read_file sites watch",
    ("viewer", "submitter", "operator"): """
        audit count detail follow head jobs limits live_output newest page policy replay resolve
        sandboxes steps why workers imports.listing
        past.catch_up past.count past.newest past.page past.sites past.time_of past.usage
        past.what_if past.workers
        experiments.best experiments.curve experiments.overview experiments.overviews
        experiments.get experiments.trial experiments.trials""",
    ("submitter", "operator"): """
        control put_sandbox submit tidy
        experiments.ask experiments.start experiments.steer experiments.tell""",
    ("submitter", "operator", "worker"): "join leave put_file sync",
    ("operator",): """
        access.grant access.revoke access.tokens add_sites change_limits rebuild set_policy set_site
        imports.deliver imports.retract past.compare past.rebuild
        proof.catch_up proof.export proof.tree_head proof.verify""",
    (): "past.grant_views proof.restore",
}
ROLES = {name: roles for roles, names in _OPERATIONS.items() for name in names.split()}
