"""Sites."""

from typing import Annotated, Any

from msgspec import Meta, structs
from pydantic import ValidationError

from jobledger.adapters.client.client import Client
from jobledger.adapters.commands.site_view import SiteInfo, infos
from jobledger.adapters.formats.sites import fields, pegasus
from jobledger.adapters.http.server.routes.queries import Past, keywords
from jobledger.adapters.http.server.routes.routing import Items, Routes, Strict
from jobledger.domain.errors import BadInput, NotYet
from jobledger.domain.site.description import Description
from jobledger.domain.site.state import SiteState
from jobledger.engine.messages import SiteChange

route = Routes("sites")

_Absolute = Annotated[str, Meta(pattern="^/", description="An absolute path, at the site.")]


class NewSite(Strict):
    """The fields of a native site file. `${NAME}` is only text here."""

    name: str
    executor: str | None = None
    options: dict[str, str] | None = None
    arch: str | None = None
    os: str | None = None
    os_release: str | None = None
    os_version: str | None = None
    tags: list[str] | None = None
    cpus: int | None = None
    memory: Annotated[str, Meta(examples=["64gb"])] | None = None
    gpus: int | None = None
    resources: dict[str, int] | None = None
    walltime: Annotated[str, Meta(examples=["12h"])] | None = None
    scratch: _Absolute | None = None
    storage: _Absolute | None = None
    env: dict[str, str] | None = None
    directories: list[dict[str, Any]] | None = None
    grids: list[dict[str, Any]] | None = None
    profiles: dict[str, dict[str, Any]] | None = None


class SiteUpdate(Strict):
    state: SiteState | None = None
    reason: str | None = None
    allow_owners: tuple[str, ...] = ()
    deny_owners: tuple[str, ...] = ()


@route("GET /sites", "workers")
def list_sites(ledger: Client, query: Past) -> Items[SiteInfo]:
    """Every site, with its workers or its imported nodes."""
    cut = ledger.cut(**keywords(query))
    return Items(infos(ledger, ledger.port.past.sites(cut), cut))


@route("GET /sites/{name}", "workers")
def show_site(ledger: Client, name: str, query: Past) -> SiteInfo:
    """All that is known of a site."""
    for site in list_sites(ledger, query).items:
        if site.name == name:
            return site
    raise NotYet(f"site {ledger.site(name).name} did not exist yet at that point")


@route("POST /sites", "add_sites", 201)
def add_site(ledger: Client, body: NewSite) -> SiteInfo:
    """Add a site. At first it runs only the jobs of whoever adds it."""
    # `Client.add_site` would fill in what it finds on the server's machine.
    given = structs.asdict(body)
    name = given.pop("name")
    try:
        site = Description(**fields.Native.model_validate(given).stored())
    except ValidationError as invalid:
        place, problem = fields.problem(invalid)
        raise BadInput(f"{fields.dotted(place)}: {problem}") from None
    site = structs.replace(site, executor=site.executor or pegasus.executor(site))
    return infos(ledger, ledger.port.add_sites({name: site}, "", False))[0]


@route("PATCH /sites/{name}", "set_site")
def change_site(ledger: Client, name: str, body: SiteUpdate) -> SiteInfo:
    """Open, drain or ban a site, or change whose jobs it runs."""
    owners = body.allow_owners, body.deny_owners
    change = SiteChange(name, *owners, state=body.state, reason=body.reason)
    return infos(ledger, [ledger.port.set_site(change)])[0]
