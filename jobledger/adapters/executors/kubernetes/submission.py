"""Turning an order into the objects that are sent to the cluster."""

from collections.abc import Callable

from jobledger.adapters.executors.kubernetes import naming, trials, workloads
from jobledger.adapters.executors.kubernetes.cluster import Cluster
from jobledger.adapters.executors.kubernetes.files import Files
from jobledger.adapters.executors.kubernetes.kinds import Kind, Object
from jobledger.adapters.executors.kubernetes.mounts import Mounts
from jobledger.adapters.executors.kubernetes.remote import Remote
from jobledger.adapters.executors.kubernetes.settings import WORK, Settings
from jobledger.adapters.executors.kubernetes.steps import StepOrder
from jobledger.adapters.executors.kubernetes.templates import Parts, literal
from jobledger.adapters.executors.local import environment
from jobledger.domain.errors import Refused
from jobledger.domain.job.ids import WHOLE, split_id
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order


async def submit(
    cluster: Cluster, remote: Remote, order: Order, site: Site, settings: Settings, files: Files
) -> None:
    """Raises `Refused`. Nothing is sent unless all of it could be written."""
    token, spec, api = remote.token, order.spec, cluster.api
    mounts = _mounts(order, settings, Mounts(token, settings), cluster.workplace.secret)
    if files.is_needed:
        files.mount(mounts)
    step = order if isinstance(order, StepOrder) else None
    if step:
        step.mount(mounts, settings, token)
    given = workloads.metadata(spec)
    labels = settings.labels | given.get("labels", {}) | cluster.labels | {naming.ATTEMPT: token}
    kind = await workloads.choose(api, spec, settings)
    parts = Parts(
        token, spec, settings, labels, _site_variables(site), _variables(order, files), mounts,
        files.is_needed, trials.set_up(order, mounts, files.is_on_storage), step,
    )  # fmt: skip
    try:
        workload = workloads.build(kind, parts)
    except (TypeError, AttributeError, LookupError, ValueError) as error:
        # What a manifest added was kept unread, and one job must not stop the worker.
        raise Refused(f"its manifest's pod template is malformed: {error}") from None
    notes = {"job": order.job, "owner": order.owner, "name": spec.name}
    annotations = given.get("annotations", {})
    annotations |= {f"jobledger/{key}": value for key, value in notes.items() if value}

    def whole(kind: Kind, name: str, body: Object) -> Object:
        metadata = {"name": name, "labels": labels, "annotations": annotations}
        return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **body}

    for other, name, body in mounts.objects():
        if not (served := await api.served(other)):
            raise Refused("for a key vault, the cluster needs the Secrets Store CSI driver")
        await remote.create(served, whole(served, name, body))
    await remote.create(kind, whole(kind, token, {"spec": workload.spec}), workload.picture)


def _mounts(
    order: Order, settings: Settings, mounts: Mounts, secret: Callable[[str], str]
) -> Mounts:
    spec = order.spec
    for volume in spec.volumes:
        mounts.add_volume(volume)
    for name, value in environment.for_an_image(order).items():
        mounts.add_private(name, value)
    for name in spec.secrets:
        if name in settings.secrets:
            mounts.add_reference(name, settings.secrets[name])
        else:
            mounts.add_private(name, secret(name))
    return mounts


def _site_variables(site: Site) -> dict[str, str]:
    return {name: literal(value) for name, value in environment.of_site(site).items()}


def _variables(order: Order, files: Files) -> dict[str, str]:
    found = {"JOBLEDGER_JOB_ID": order.job, "JOBLEDGER_ATTEMPT": str(order.attempt)}
    if (element := split_id(order.job)[1]) != WHOLE:
        found["JOBLEDGER_ARRAY_INDEX"] = str(element)
    return found | ({"JOBLEDGER_SANDBOX": WORK} if files.is_needed else {})
