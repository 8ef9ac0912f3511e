"""Registering models, and approving them."""

import re
from typing import Any, get_args

from msgspec import Raw, json

from jobledger.domain.errors import BadInput, NotFound
from jobledger.domain.event import Fact
from jobledger.domain.pipeline.events import Approval, ModelRegistered, ModelReviewed
from jobledger.domain.pipeline.state import Model, Run, Stage, begin_model
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.engine.pipelines.messages import Review
from jobledger.projections import pipelines
from jobledger.projections.pipelines import MODELS
from jobledger.store.database import Database

_GROUP_ARN = re.compile(r"\Aarn:.*:model-package-group/(?=.)")
_PENDING: Approval = "PendingManualApproval"


def group_and_approval(request: dict[str, Any]) -> tuple[str, Approval]:
    group = request.get("ModelPackageGroupName") or request.get("ModelPackageName")
    approval = request.get("ModelApprovalStatus", _PENDING)
    if not (isinstance(group, str) and group.isprintable() and len(group) <= 200):
        raise BadInput("it needs a ModelPackageGroupName, of up to 200 characters")
    if approval not in get_args(Approval):
        raise BadInput(f"{approval!r} is no approval: use {', '.join(get_args(Approval))}")
    # SageMaker takes either for the same group, and so it has the same owner.
    return _GROUP_ARN.sub("", group), approval


def demotion(changes: Changes, run: Run, request: dict[str, Any]) -> Approval | None:
    """The approval that a step gets, if it may not have the one that it asks for.

    A group belongs to the owner of its first version: no other's step can approve in it.
    """
    group, approval = group_and_approval(request)
    changes.save_rows()
    earlier = pipelines.editions(changes.database, group) if approval == "Approved" else []
    return _PENDING if earlier and earlier[0].owner != run.created.owner else None


def register(
    changes: Changes, run: Run, stage: Stage, request: dict[str, Any], sent: str | None = None
) -> Model:
    """`sent` is the approval that SageMaker was given for it."""
    database, (group, approval) = changes.database, group_and_approval(request)
    lesser, owner = demotion(changes, run, request), run.created.owner
    earlier = pipelines.editions(database, group)
    version = earlier[-1].edition + 1 if earlier else 1
    notes = []
    if lesser:
        why = f"its step asked for Approved, which only {earlier[0].owner} or an operator may give"
        if sent == approval:
            why += "; SageMaker has it as Approved, since the group had no owner when it began"
        notes.append(Fact(changes.now, ModelReviewed(approval := lesser, owner, why)))
    said = Raw(json.encode(request))
    fact = Fact(changes.now, ModelRegistered(group, version, stage.id, owner, approval, said))
    model = begin_model(pipelines.last_number(database, MODELS.name) + 1, fact)
    cause = f"{stage.stream}@{stage.version}"
    changes.begin_document(MODELS, model, fact, cause, wake=False)
    return changes.record_document(MODELS, model, notes, cause, wake=False)


def find(database: Database, group: str, version: int) -> Model:
    for model in pipelines.editions(database, group):
        if model.edition == version:
            return model
    raise NotFound(f"there is no version {version} of {group!r}: see `jobledger model list`")


def review(database: Database, asked: Review) -> Model:
    def use_case(changes: Changes) -> Model:
        model = find(database, asked.group, asked.version)
        standing = model.approval, model.mark.by, model.mark.reason
        if standing == (asked.approval, asked.user, asked.reason):
            return model
        fact = Fact(changes.now, ModelReviewed(asked.approval, asked.user, asked.reason))
        return changes.record_document(MODELS, model, [fact], wake=False)

    if asked.approval not in get_args(Approval):
        raise BadInput(f"{asked.approval!r} is no approval: use {', '.join(get_args(Approval))}")
    find(database, asked.group, asked.version)
    return decide(database, command_id("model"), use_case)
