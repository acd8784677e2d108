"""One delivery of a task with several turns: what the agent is told of the conversation so far."""

import secrets
from dataclasses import dataclass, field
from typing import Any

from tracegrade_graders import Rulebook
from tracegrade_graders.policy.rulebook import CompiledTask
from tracegrade_schemas.task import Task


@dataclass
class Chat:
    id: str = field(default_factory=lambda: f"suite-{secrets.token_hex(8)}")
    turn: int = 1
    history: list[dict[str, str]] = field(default_factory=list)

    @property
    def job(self) -> dict[str, Any]:
        return {"conversation_id": self.id, "turn": self.turn, "history": list(self.history)}

    def go_on(self, request: str, answer: str | None) -> None:
        self.turn += 1
        self.history.append({"role": "user", "content": request})
        if answer:
            self.history.append({"role": "assistant", "content": answer})


def before_the_last_turn(rulebook: Rulebook, task_id: str) -> Rulebook:
    """The graders hold the latest turn to the contract, but what it must achieve is not due yet."""
    whole = rulebook.contracts[task_id][""]
    so_far = Task(id=task_id, prohibited=whole.spec.prohibited, oracle=whole.spec.oracle)
    return Rulebook(rulebook.policies, [CompiledTask(so_far, whole.folder)])
