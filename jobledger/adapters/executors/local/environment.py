"""The variables that a job gets. It never gets the ledger's credentials."""

import os
from collections.abc import Callable

from jobledger.adapters.client.context import environment
from jobledger.domain.errors import Refused
from jobledger.domain.ledger import RECORDED_VARIABLES, is_ledger_credential
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order

#: All that another owner's job gets of the worker's variables, since any other could be secret.
HARMLESS = ("HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "PATH", "LANG")
#: These describe the worker's own allocation, which is not the job's.
_SCHEDULERS = ("SLURM_", "PBS_")
#: These describe the submitter's machine, so `*` leaves an image's own as they are.
_OF_THE_MACHINE = (*RECORDED_VARIABLES, "HOME", "HOSTNAME", "PWD", "SHELL", "TMPDIR", "USER")


def of_worker(is_own_job: bool) -> dict[str, str]:
    if not is_own_job:
        return {name: os.environ[name] for name in HARMLESS if name in os.environ}
    return {
        name: value
        for name, value in environment().items()
        if not is_ledger_credential(name) and not name.startswith(_SCHEDULERS)
    }


def of_job(order: Order, site: Site, user: str, secret: Callable[[str], str]) -> dict[str, str]:
    """Later sources win: the worker, the submitter, the site, the spec, and the spec's secrets."""
    env = {
        name: value
        for name, value in of_worker(order.owner == user).items()
        if name == "PATH" or name not in RECORDED_VARIABLES
    }
    env |= given(order, site) | (order.spec.env or {})
    return env | {name: secret(name) for name in order.spec.secrets}


def given(order: Order, site: Site) -> dict[str, str]:
    """The submitter's variables and the site's. One that the job asked for by name is its own."""
    inherited = (order.environment or {}).items()
    env = order.context.env | {k: v for k, v in inherited if not k.startswith(_SCHEDULERS)}
    by_name = {name: env[name] for name in order.spec.inherit_env if name in env}
    return env | of_site(site) | by_name


def for_an_image(order: Order) -> dict[str, str]:
    """The inherited variables that go into a container."""
    return {
        name: value
        for name, value in (order.environment or {}).items()
        if name in order.spec.inherit_env
        or (name.isascii() and name.isidentifier() and name not in _OF_THE_MACHINE)
    }


def of_site(site: Site) -> dict[str, str]:
    env = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in site.description.profiles.get("env", {}).items()
        if not is_ledger_credential(name)
    }
    for name, value in env.items():
        if not name or "=" in name or "\0" in name + value:
            raise Refused(f"site {site.name} has an env profile {name!r}, which cannot be set")
    return env
