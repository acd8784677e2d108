"""One trial after another: reset, deliver, ask the oracle, grade."""

import asyncio
import os
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

from anyio.from_thread import start_blocking_portal

from tracegrade.acceptance.attempts import Attempt, Mishap, attempt_of
from tracegrade.common.errors import UserError
from tracegrade.gateway.link import first_error
from tracegrade.oracle.asker import Asker, Asking, answer_request
from tracegrade.suite.chat import Chat, before_the_last_turn
from tracegrade.suite.inbox import Tray
from tracegrade.suite.loading import Suite
from tracegrade.suite.programs import Caller, Failed
from tracegrade.suite.spec import SuiteTask
from tracegrade.suite.stage import Stage, staged
from tracegrade_collector.otlp import decode_protobuf, read_spans
from tracegrade_graders import Grade, Rulebook, assemble, grade
from tracegrade_graders.facts.oracle import Question
from tracegrade_schemas import attributes as names
from tracegrade_schemas.oracle import Oracle
from tracegrade_schemas.span import ORACLE, Span

WORK_VARIABLE = "SUITE_WORK"
HTTP_SETTLE_SECONDS = 10  # such an agent's exporter sends in its own time
_STATE_MISSING = "evidence.state_missing"


class Played(NamedTuple):
    attempts: list[Attempt]
    spans: list[Span]


@dataclass
class _Delivery:
    started_ns: int
    seconds: float = 0
    mishap: Mishap | None = None
    note: str = ""
    run_ids: tuple[str, ...] = ()
    conversation_id: str = ""
    turn: int | None = None
    broke_off: bool = False
    """Its conversation was not played to the end."""


class Player:
    def __init__(self, suite: Suite, stage: Stage, agent: Caller, reset: Caller | None, settle: float) -> None:
        self._suite, self._stage, self._agent, self._reset, self._settle = suite, stage, agent, reset, settle

    async def play(self, task: SuiteTask, trial_id: str) -> Played:
        spec = self._suite.spec
        user, tenant = task.user or spec.user, task.tenant or spec.tenant
        ids = {"task_id": task.id, "trial_id": trial_id, "user_id": user, "tenant_id": tenant}
        context = dict(zip((names.TASK_ID, names.TRIAL_ID, names.USER_ID, names.TENANT_ID), ids.values(), strict=True))
        self._stage.inbox.tray = tray = Tray({name: value for name, value in context.items() if value})
        deliveries = [await self._run(self._reset, ids | {"state": task.state}, {})] if self._reset else []
        if deliveries and deliveries[0].mishap:
            deliveries[0].mishap = "reset_failed"
            return Played(self._attempts(task, trial_id, deliveries, tray, has_met_fault=False), [])
        deliveries = []
        with self._stage.trial(task, user, tenant):
            for _ in range(2 if task.has("duplicated_event") else 1):
                deliveries += await self._deliver(task, ids, tray)
        has_met_fault = bool(
            task.fault and (not task.fault.tool or (self._stage.handler and self._stage.handler.strikes))
        )
        return Played(self._attempts(task, trial_id, deliveries, tray, has_met_fault=has_met_fault), tray.spans)

    async def _deliver(self, task: SuiteTask, ids: dict[str, str | None], tray: Tray) -> list[_Delivery]:
        """One for each turn. A conversation stops at a turn that breaks, since what follows would build on it."""
        known = {run.id for run in assemble(tray.spans)}
        chat, turns = Chat() if task.turns else None, list[_Delivery]()
        for number, request in enumerate(task.requests, 1):
            is_last = number == len(task.requests)
            rulebook = self._suite.rulebook if is_last else before_the_last_turn(self._suite.rulebook, task.id)
            seen = {span.trace_id for span in tray.spans}
            delivery = await self._hand_over(ids | {"request": request}, chat)
            grades = await self._await_runs(tray, rulebook, known, seen)
            delivery.run_ids = tuple(graded.run.id for graded in grades)
            for question in filter(None, (graded.question for graded in grades)):
                tray.spans += await self._ask(question, is_down=task.has("oracle_down"))
            _add_turn(turns, delivery)
            if chat:
                delivery.conversation_id, delivery.turn = chat.id, number
                has_ended = any(graded.run.roots for graded in grades)
                delivery.broke_off = not has_ended or (delivery.mishap is not None and not is_last)
                if delivery.broke_off:
                    break
                chat.go_on(request, grades[-1].verdict.answer)
        return turns

    async def _hand_over(self, given: dict[str, Any], chat: Chat | None) -> _Delivery:
        async with self._stage.delivery(chat.id if chat else None) as mcp_url:
            job = given | {"mcp_url": mcp_url, "otlp_endpoint": self._stage.url} | (chat.job if chat else {})
            variables = {f"SUITE_{name.upper()}": str(value) for name, value in job.items() if value}
            variables.pop("SUITE_HISTORY", None)  # it may be too long for a variable
            return await self._run(self._agent, job, variables)

    async def _await_runs(self, tray: Tray, rulebook: Rulebook, known: set[str], seen: set[str]) -> list[Grade]:
        """Those that are not `known`, and have a trace that was not `seen`."""
        deadline = time.monotonic() + self._settle
        while True:
            others = (graded for graded in grade(assemble(tray.spans), rulebook) if graded.run.id not in known)
            grades = [graded for graded in others if not seen.issuperset(graded.run.trace_ids)]
            if _is_whole(grades) or time.monotonic() >= deadline:
                return grades
            await asyncio.sleep(0.1)

    async def _run(self, program: Caller, message: object, variables: dict[str, str]) -> _Delivery:
        await program.prepare()
        delivery, began, seconds = _Delivery(time.time_ns()), time.monotonic(), self._suite.spec.timeout.total_seconds()
        try:
            async with asyncio.timeout(seconds):
                await program.call(message, variables)
        except TimeoutError:
            delivery.mishap, delivery.note = "timeout", f"it took over {seconds:g} s"
        except Failed as error:
            delivery.mishap, delivery.note = "crash", self._stage.inbox.redactor.redact_text(str(error))
        delivery.seconds = time.monotonic() - began
        return delivery

    async def _ask(self, question: Question, *, is_down: bool) -> list[Span]:
        loop, final = asyncio.get_running_loop(), asyncio.Event()
        with socket.socket() as dead_end:
            if is_down:
                dead_end.bind(("127.0.0.1", 0))  # bound and not listening, so it refuses
                unreachable = Oracle(http=f"http://127.0.0.1:{dead_end.getsockname()[1]}/", attempts=1)
                question = replace(question, oracle=unreachable)
            asking = Asking(question, self._stage.inbox.redactor.redact_text)
            Asker(lambda _: loop.call_soon_threadsafe(final.set)).start(asking)
            await final.wait()
        return [replace(span, sender=ORACLE) for span in read_spans(decode_protobuf(answer_request(asking)))[0]]

    def _attempts(
        self, task: SuiteTask, trial_id: str, deliveries: list[_Delivery], tray: Tray, *, has_met_fault: bool
    ) -> list[Attempt]:
        rulebook = self._suite.rulebook
        if any(each.broke_off for each in deliveries):
            rulebook = before_the_last_turn(rulebook, task.id)
        verdicts = {graded.run.id: graded.verdict for graded in grade(assemble(tray.spans), rulebook)}
        deliveries[-1].run_ids += tuple(verdicts.keys() - {run for each in deliveries for run in each.run_ids})
        attempts = []
        for delivery in deliveries:
            found = [attempt_of(verdicts[run_id]) for run_id in delivery.run_ids if run_id in verdicts]
            for attempt in found or [Attempt(task_id="", result="INCONCLUSIVE", gaps=["evidence.root_missing"])]:
                attempt.task_id, attempt.trial_id, attempt.tenant_id = task.id, trial_id, ""
                attempt.mishap, attempt.note = delivery.mishap, delivery.note or ("" if found else "no span arrived")
                attempt.started_ns, attempt.seconds = delivery.started_ns, delivery.seconds / max(len(found), 1)
                attempt.met_trouble |= has_met_fault
                attempt.was_spared = bool(task.fault) and not has_met_fault
                attempt.slices = task.slices
                attempt.conversation_id, attempt.turn = (
                    delivery.conversation_id or attempt.conversation_id,
                    delivery.turn,
                )
                # A span that could not be read, or a turn that was not played, may be the one that fails it.
                if tray.has_rejections or (delivery.broke_off and found):
                    attempt.gaps.append("evidence.steps_missing")
                    attempt.result = "FAIL" if attempt.result == "FAIL" else "INCONCLUSIVE"
                attempt.is_gap_planned = task.has("oracle_down") and attempt.gaps == [_STATE_MISSING]
                attempts.append(attempt)
        return attempts


def _add_turn(turns: list[_Delivery], turn: _Delivery) -> None:
    """An agent may resume a run by its token, and that run counts once."""
    for earlier in [each for each in turns if not set(each.run_ids).isdisjoint(turn.run_ids)]:
        turns.remove(earlier)
        turn.run_ids = tuple(dict.fromkeys(earlier.run_ids + turn.run_ids))
        turn.seconds += earlier.seconds
    turns.append(turn)


def _is_whole(grades: list[Grade]) -> bool:
    awaited = ("root_missing", "parent_missing", "steps_missing")
    return bool(grades) and not any(gap.code.endswith(awaited) for graded in grades for gap in graded.verdict.gaps)


@asynccontextmanager
async def _player(suite: Suite, agent_name: str) -> AsyncIterator[Player]:
    spec, agent = suite.spec, suite.spec.agents[agent_name]
    async with AsyncExitStack() as stack:
        stage = await stack.enter_async_context(staged(suite))
        # Or the agent's test runs would go wherever its real ones do.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_EXPORTER_OTLP")}
        exporting = {"OTEL_EXPORTER_OTLP_ENDPOINT": stage.url, "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}
        caller = Caller(agent, suite.folder, inherited | exporting)
        reset = Caller(spec.reset, suite.folder, inherited) if spec.reset else None
        programs = [program for program in (caller, reset) if program]
        for program in programs:
            stack.push_async_callback(program.close)
        await asyncio.gather(*(program.prepare() for program in programs))
        usual = HTTP_SETTLE_SECONDS if agent.http else 0
        yield Player(suite, stage, caller, reset, usual if spec.settle is None else spec.settle.total_seconds())


@contextmanager
def playing(suite: Suite, agent_name: str) -> Iterator[Callable[[SuiteTask, str], Played]]:
    """Gives the function that plays one trial of a task."""
    with (
        TemporaryDirectory(prefix="tracegrade-suite-") as work,
        patch.dict(os.environ, {WORK_VARIABLE: work}),  # oracles and the MCP server read it there
        start_blocking_portal() as portal,
    ):
        try:
            with portal.wrap_async_context_manager(_player(suite, agent_name)) as player:
                yield partial(portal.call, player.play)
        except BaseExceptionGroup as group:
            if isinstance(cause := first_error(group), UserError | KeyboardInterrupt):
                raise cause from None
            raise
