"""A suite's files, read and checked against each other, and the bundle that they make with one of its agents."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from tracegrade.acceptance.criteria import Criteria, check_against
from tracegrade.acceptance.results import Bundle, GateInputs, Results, digest, load_rollback
from tracegrade.common.errors import UserError
from tracegrade.files import read_all
from tracegrade.rules import load_with_documents
from tracegrade.rules.documents import Document, read_documents
from tracegrade.rules.records import load_one, validated
from tracegrade.rules.slips import check_tool_names
from tracegrade.suite.bundle_files import code_of, digests_of, dotenv_files
from tracegrade.suite.spec import OF_THE_TRIAL, SuiteSpec, SuiteTask
from tracegrade_graders import GRADER_VERSION, Rulebook, assemble, grade
from tracegrade_graders.policy.compiling import RuleError, nearest_name
from tracegrade_graders.policy.rulebook import CompiledTask


class Suite:
    def __init__(self, file: Path) -> None:
        self.file = file / "suite.yaml" if file.is_dir() else file
        self.folder, self.spec = self.file.absolute().parent, load_one(self.file, SuiteSpec)
        self.policy, *self.sub_agent_policies = load_with_documents(
            policy_path := self.folder / self.spec.policy, None
        )[1]
        if (others := self.sub_agent_policies) and (
            policy_path.is_dir() or not all(p.spec.match.agent for p in others)
        ):
            hint = "put its agent's policy first in one file, and after it those of sub-agents, each with `match.agent`"
            raise UserError(f"{self.file}: a suite has one policy, and `policy` names {1 + len(others)}", hint)
        for tool in self.spec.gateway.tools if self.spec.gateway else ():
            if tool not in self.policy.tools:
                raise UserError(
                    f"{self.file}: the policy lists no tool `{tool}`", nearest_name(tool, self.policy.tools)
                )
        self.tasks: dict[str, SuiteTask] = {}
        compiled = [self._task(document) for file in self.spec.tasks for document in read_documents(self.folder / file)]
        self.rulebook = Rulebook([self.policy, *others], compiled)

    @cached_property
    def criteria(self) -> Criteria | None:
        if not self.spec.criteria:
            return None
        criteria = load_one(file := self.folder / self.spec.criteria, Criteria)
        check_against(self.rulebook.policies, criteria.stop_conditions, file)
        for wanted in criteria.critical_slices:
            if not any(wanted.where.items() <= task.slices.items() for task in self.tasks.values()):
                raise UserError(f"{file}: no task is in the slice {json.dumps(wanted.where)}")
        return criteria

    @property
    def task_digests(self) -> dict[str, str]:
        return {name: digest(task.model_dump(mode="json", exclude_defaults=True)) for name, task in self.tasks.items()}

    def agent_named(self, name: str | None) -> str:
        agents = self.spec.agents
        if name is None and len(agents) > 1:
            raise UserError("the suite has several agents", f"choose one: {', '.join(agents)}")
        if name is not None and name not in agents:
            raise UserError(f"the suite has no agent `{name}`", nearest_name(name, agents))
        return name or next(iter(agents))

    def chosen(self, sets: list[str], ids: list[str]) -> list[SuiteTask]:
        sets = [name.lower().replace("-", "_") for name in sets]
        for kind, asked, known in (("set", sets, {t.set for t in self.tasks.values()}), ("task", ids, self.tasks)):
            if unknown := next((name for name in asked if name not in known), None):
                raise UserError(f"the suite has no {kind} `{unknown}`", nearest_name(unknown, known))
        return [task for task in self.tasks.values() if not (sets or ids) or task.set in sets or task.id in ids]

    def bundle(self, agent_name: str) -> Bundle:
        agent, spec = self.spec.agents[agent_name], self.spec

        def stated(*names: str) -> Any:
            return spec.model_dump(mode="json", include=set(names), exclude_defaults=True)

        prompt, tools, environment = map(self._contents, (agent.prompt, spec.tools, spec.environment))
        for part, unlisted in (
            (prompt, code_of(self.folder, agent)),
            (tools, code_of(self.folder, spec.gateway)),
            (environment, [*code_of(self.folder, spec.reset), *dotenv_files(self.folder)]),
        ):
            part.update(
                self._contents(file for file in unlisted if file.as_posix() not in prompt | tools | environment)
            )
        digests = [policy.stamp.digest for policy in self.rulebook.policies]
        return Bundle(
            model=digest(sorted(agent.model)),
            prompt=digest([agent.model_dump(mode="json", exclude={"model"}), prompt]),
            tools=digest([stated("gateway"), tools]),
            policy=digest(sorted(digests)) if self.sub_agent_policies else self.policy.stamp.digest,
            grader=digest(GRADER_VERSION),
            environment=digest([stated("reset", "user", "tenant", "timeout"), environment]),
        )

    def gate_inputs(self, candidate: Results, folder: Path) -> GateInputs:
        """`folder` holds the candidate's results."""
        return GateInputs(
            read_at=datetime.now(UTC),
            criteria=self.criteria,
            bundle=self.bundle(self.agent_named(candidate.agent)),
            tasks=self.task_digests,
            rollback=load_rollback(folder),
        )

    def check_controls(self) -> None:
        """A grader that cannot tell these two apart would make every result worthless."""
        if not (controls := self.spec.controls):
            hint = "name a known-good and a known-bad trace file under `controls`, or record them with --no-controls"
            raise UserError(f"{self.file}: the suite has no `controls`", hint)
        for file, wanted in ((controls.good, "PASS"), (controls.bad, "FAIL")):
            runs = assemble(read_all([self.folder / file])[0])
            found = {graded.verdict.verdict for graded in grade(runs, self.rulebook)}
            if not (found == {"PASS"} if wanted == "PASS" else "FAIL" in found):
                given = " and ".join(sorted(found)) or "no run"
                hint = "the policy, a task or the record has changed; no trial was run"
                raise UserError(f"{self.folder / file}: the grader must give {wanted}, and gives {given}", hint)

    def _task(self, document: Document) -> CompiledTask:
        task, tools = validated(document, SuiteTask), self.policy.tools
        if self.tasks.setdefault(task.id, task) is not task:
            raise UserError(f"{document.place(('id',))}: the task `{task.id}` is repeated")
        named = [*task.approved, *(write.name for write in task.writes or ()), task.fault.tool if task.fault else None]
        named += (reply.tool for reply in task.replies)
        for tool in filter(None, named):
            if tool not in tools:
                raise UserError(f"{document.place()}: the policy lists no tool `{tool}`", nearest_name(tool, tools))
        if not self.spec.gateway and (
            task.approved or task.replies or (task.fault and task.fault.kind not in OF_THE_TRIAL)
        ):
            raise UserError(f"{document.place()}: this task needs the suite to have a `gateway`")
        if task.state is not None and not self.spec.reset:
            raise UserError(f"{document.place(('state',))}: a `state` needs the suite to have a `reset`")
        try:
            check_tool_names(task, tools)
            # Its agent is held to it whichever tenant that claims.
            compiled = CompiledTask(task.model_copy(update={"tenant": None}), document.file.absolute().parent)
        except RuleError as error:
            raise UserError(f"{document.place(error.path)}: {error.message}", error.hint) from None
        if task.has("oracle_down") and not (task.oracle or self.policy.spec.oracle):
            raise UserError(f"{document.place(('fault',))}: neither the task nor the policy has an `oracle`")
        return compiled

    def _contents(self, paths: Iterable[Path]) -> dict[str, str]:
        try:
            return digests_of(self.folder, paths)
        except OSError as error:
            raise UserError(f"{self.file}: {error.filename}: {error.strerror}") from None
