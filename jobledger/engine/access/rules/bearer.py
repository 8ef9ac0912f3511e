"""Who bears a token, and what is their own."""

from typing import TYPE_CHECKING

from jobledger.domain.errors import Forbidden, NotFound
from jobledger.domain.job.ids import parse_id
from jobledger.domain.job.state import ACTIVE, Job
from jobledger.domain.token import Token

if TYPE_CHECKING:
    from jobledger.engine.engine import Engine


class Bearer:
    def __init__(self, engine: "Engine", token: Token) -> None:
        self._engine, self._token = engine, token
        self._name, self._role = token.grant.name, token.grant.role
        self._is_operator = self._role == "operator"

    def _own(self, owner: str | None, what: str) -> None:
        if not self._is_operator and owner != self._name:
            raise Forbidden(f"{what} is {owner}'s, and this token is {self._name}'s")

    def _job(self, id: str) -> Job:
        for job in self._engine.jobs([parse_id(id)]):
            return job
        raise NotFound(f"there is no job {id}")

    def _own_experiment(self, number: int) -> None:
        if not self._is_operator:
            self._own(self._engine.experiments.get(number).owner, f"experiment {number}")

    def _pipeline_owner(self, number: int) -> str:
        return self._engine.pipelines.get(number).created.owner

    def _own_pipeline(self, number: int) -> None:
        self._own(self._pipeline_owner(number), f"pipeline {number}")

    def is_mine(self, worker: str) -> bool:
        return self._engine.joined(worker).token == self._token.id

    def _holds(self, job: Job) -> bool:
        return self._role == "worker" and job.state in ACTIVE and self.is_mine(str(job.worker))
