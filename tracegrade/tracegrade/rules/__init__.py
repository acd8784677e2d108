"""Loads policies and task contracts from files. Every mistake is a UserError that names its file and line."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from tracegrade.common.errors import UserError
from tracegrade.python_checks.loading import code_files, load_checks
from tracegrade.rules.documents import Document, read_documents
from tracegrade.rules.includes import included_files, real_path, with_includes
from tracegrade.rules.keywords import check_keywords
from tracegrade.rules.records import validated
from tracegrade.rules.slips import check_scopes, check_tool_names
from tracegrade_graders import compile_policy
from tracegrade_graders.base.name_patterns import NameSet
from tracegrade_graders.policy.compiling import RuleError
from tracegrade_graders.policy.rulebook import CompiledPolicy, CompiledTask, Rulebook
from tracegrade_schemas.policy import Match, Policy
from tracegrade_schemas.task import Task

Spec = TypeVar("Spec", bound=BaseModel)
Compiled = TypeVar("Compiled")


def load_rulebook(policy: Path | None, tasks: Path | None) -> Rulebook:
    return load_with_documents(policy, tasks)[0]


def load_with_documents(policy: Path | None, tasks: Path | None) -> tuple[Rulebook, dict[CompiledPolicy, Document]]:
    files = policy_files(policy, tasks)
    if policy and not files:
        raise UserError(f"{policy}: the folder holds no policy", "a policy's name ends in .yaml or .yml")
    policies = policy_documents(files)
    listed = NameSet(name for each in policies for name in each.tools)
    return Rulebook(list(policies), _load_tasks(tasks, listed) if tasks else ()), policies


def rule_files(policy: Path | None, tasks: Path | None) -> list[Path]:
    """The files that `load_rulebook` would read now. It never raises, so it can be polled for changes."""
    files = policy_files(policy, tasks)
    return files + included_files(files) + code_files(files) + ([tasks] if tasks else [])


def policy_files(policy: Path | None, tasks: Path | None) -> list[Path]:
    if policy is None or not policy.is_dir():
        return [policy] if policy else []
    return sorted(
        file
        for file in policy.rglob("*")
        if file.suffix.lower() in (".yaml", ".yml")
        and not any(part.startswith((".", "#", "~")) for part in file.relative_to(policy).parts)
        and not file.stem.lower().endswith(".test")  # example runs, for `policy test`
        and not file.is_dir()
        and not (tasks and file.resolve() == tasks.resolve())
    )


def _whole_policies(files: list[Path]) -> list[Document]:
    """Each policy, with what it includes. A file that another includes is a policy only if it has a `match`."""
    documents = [with_includes(document) for file in files for document in read_documents(file)]
    shared = {file for _, included in documents for file in included}
    return [each for each, _ in documents if real_path(each.file) not in shared or "match" in each.value]


def policy_documents(files: list[Path]) -> dict[CompiledPolicy, Document]:
    """Each policy, with the document that it was read from."""
    loaded: dict[CompiledPolicy, Document] = {}
    for document in _whole_policies(files):
        if isinstance(document.value, dict):
            document.value.setdefault("name", document.file.stem)
        policy = _compile(document, Policy, partial(_checked_policy, document=document))
        for other, source in loaded.items():
            if _tie(policy.spec.match, other.spec.match):
                raise UserError(
                    f"{document.place(('match',))}: `{policy.spec.name}` matches the same runs as "
                    f"`{other.spec.name}` at {source.place(('match',))}",
                    "give each policy its own `match`: agent, service or task_type",
                )
        loaded[policy] = document
    return loaded


def _checked_policy(spec: Policy, document: Document) -> CompiledPolicy:
    folder = document.file.absolute().parent
    python = load_checks(_named_checks(document), document.file) if spec.checks else None
    policy = compile_policy(spec, folder, python)
    check_keywords(spec)
    check_scopes(spec)
    return policy


def _named_checks(document: Document) -> tuple[tuple[str, str], ...]:
    """Each with the folder of the file that names it, which may be an included one."""
    written = document.value["checks"]
    entries = []
    for place, item in enumerate(written if isinstance(written, list) else [written]):
        file = document.files.get(("checks", place)) or document.files.get(("checks",), document.file)
        entries += [(name, str(file.absolute().parent)) for name in Policy(checks=item).checks]
    return tuple(dict.fromkeys(entries))


def _checked_task(spec: Task, folder: Path, listed: NameSet) -> CompiledTask:
    check_tool_names(spec, listed)
    return CompiledTask(spec, folder)


def _tie(first: Match, second: Match) -> bool:
    """Whether both set the same keys, and some run would match both."""
    return all(set(ours) & set(getattr(second, key)) or ours == getattr(second, key) for key, ours in first)


def _load_tasks(file: Path, listed: NameSet) -> list[CompiledTask]:
    tasks = []
    lines: dict[tuple[str, str], int] = {}
    for document in read_documents(file):
        task = _compile(document, Task, partial(_checked_task, folder=file.absolute().parent, listed=listed))
        if (key := (task.spec.tenant or "", task.spec.id)) in lines:
            hint = f"it is also on line {lines[key]}; keep one"
            raise UserError(f"{document.place(('id',))}: the task `{task.spec.id}` is repeated", hint)
        lines[key] = document.line
        tasks.append(task)
    return tasks


def _compile(document: Document, model: type[Spec], compiler: Callable[[Spec], Compiled]) -> Compiled:
    try:
        return compiler(validated(document, model))
    except RuleError as error:
        raise UserError(f"{document.place(error.path)}: {error.message}", error.hint) from None
