"""Finds the files of examples, and reads each with the policy that it stands beside."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracegrade.common.errors import UserError
from tracegrade.policy_tests.spec import Example, Step
from tracegrade.rules import load_rulebook
from tracegrade.rules.documents import Document, KeyPath, json_word, read_documents
from tracegrade.rules.records import validated
from tracegrade_graders import Rulebook
from tracegrade_graders.policy.compiling import RuleError
from tracegrade_graders.policy.rulebook import CompiledPolicy

_SUFFIXES = (".yaml", ".yml")
_MARK = ".test"


@dataclass(frozen=True, slots=True)
class ExampleFile:
    file: Path
    policies: list[CompiledPolicy]
    """Those of the file that it stands beside, in the order written."""
    rulebook: Rulebook
    """With those of the other agents that the examples name, too."""
    examples: list[tuple[Example, Document]]


@contextmanager
def placed_in(document: Document) -> Iterator[None]:
    try:
        yield
    except RuleError as error:
        raise UserError(f"{document.place(error.path)}: {error.message}", error.hint) from None


def _holds_examples(file: Path) -> bool:
    return file.stem.lower().endswith(_MARK)


def _yaml_files(folder: Path, pattern: str) -> list[Path]:
    return sorted(
        file
        for file in folder.glob(pattern)
        if file.suffix.lower() in _SUFFIXES
        and not any(part.startswith((".", "#", "~")) for part in file.relative_to(folder).parts)
        and not file.is_dir()
    )


def _beside(file: Path, stem: str) -> list[Path]:
    return [other for other in _yaml_files(file.parent, "*") if other.stem.lower() == stem.lower()]


def find_examples(path: Path) -> list[Path]:
    """Takes a policy, its file of examples, or a folder."""
    if not path.exists():
        raise UserError(f"{path}: no such file or folder")
    if path.is_dir():
        found, name = [file for file in _yaml_files(path, "**/*") if _holds_examples(file)], "POLICY.test.yaml"
    else:
        found, name = [path] if _holds_examples(path) else _beside(path, path.stem + _MARK), f"{path.stem}.test.yaml"
    if not found:
        raise UserError(f"{path}: no examples to run", f"write them in {name}, beside the policy")
    return found


def read_examples(file: Path, tasks: Path | None) -> ExampleFile:
    stem = file.stem[: -len(_MARK)]
    if not (policy_files := _beside(file, stem)):
        raise UserError(f"{file}: there is no policy {stem}.yaml beside it")
    own = load_rulebook(policy_files[0], tasks)
    examples = [(validated(document, Example), document) for document in read_documents(file, _bare_word)]
    agents = {agent for example, _ in examples for agent in _agents_in(example.steps)}
    agents -= {agent for policy in own.policies for agent in policy.spec.match.agent}
    others = list(_policies_of(agents, file.parent)) if agents else []
    return ExampleFile(file, own.policies, Rulebook([*own.policies, *others], own.tasks.values()), examples)


def _bare_word(text: str, path: KeyPath) -> Any:
    """A user who says `no` has said a word, and so has one who says `42`."""
    if not {"args", "result", "records"}.isdisjoint(path):
        return json_word(text)
    switches = {"true": True, "yes": True, "false": False, "no": False}
    return switches.get(text.lower(), text) if path[-1:] == ("hidden",) else text


def _agents_in(steps: list[Step]) -> Iterator[str]:
    for step in steps:
        yield from filter(None, (step.by, step.run.agent))
        yield from _agents_in(step.parallel)


def _policies_of(agents: set[str], folder: Path) -> Iterator[CompiledPolicy]:
    """The folder as a whole need not load: it may hold other files, and policies that are alternatives."""
    for file in _yaml_files(folder, "*"):
        matches = ""
        with suppress(UserError):
            matches = repr([each.value.get("match") for each in read_documents(file) if isinstance(each.value, dict)])
        if any(agent in matches for agent in agents):
            yield from (each for each in load_rulebook(file, None).policies if agents & {*each.spec.match.agent})
