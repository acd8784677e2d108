"""Writes additions into the files of existing policies, once the result is known to load and to change nothing else."""

import codecs
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from tracegrade.common.errors import UserError
from tracegrade.common.whole_files import write_whole
from tracegrade.drafting.additions import Additions
from tracegrade.drafting.draft import Draft, entry_of
from tracegrade.drafting.editing import PolicyText, Tools
from tracegrade.drafting.yaml_text import flow
from tracegrade.rules import policy_documents, policy_files
from tracegrade.rules.documents import Document, is_json_lines, read_text, standing_in
from tracegrade_graders import Rulebook
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_schemas.policy import Policy, Tool


class PolicyFiles:
    """A policy file, or a folder of them, as it was when it was read."""

    def __init__(self, path: Path, tasks: Path | None) -> None:
        if not path.exists():
            raise UserError(f"{path} does not exist", "name the policy with --policy, or draft one without --update")
        self._path = path
        self._stored = {file: _stored(file) for file in policy_files(path, tasks)}
        read = {file: data.decode("utf-8-sig") for file, data in self._stored.items()}
        self._texts = {file: self._text_of(file, read).with_last_line_ended() for file in read}
        self._loadable = {file: self._text_of(file, self._texts).with_empty_tools_closed() for file in read}
        self._documents = self._load(self._loadable)
        if not self._documents:
            raise UserError(f"{path} holds no policy", "draft one without --update")
        self.rulebook = Rulebook(list(self._documents))

    def file_of(self, policy: CompiledPolicy) -> Path:
        return self._documents[policy].file

    def add(self, additions: Additions) -> list[Path]:
        """Returns the file of each new agent. Each file is written whole, and none unless all are right."""
        texts, by_file = dict(self._loadable), defaultdict[Path, dict[int, Tools]](dict)
        for policy, tools in additions.tools.items():
            by_file[self.file_of(policy)][self._place_of(self._documents[policy])] = tools
        for file, added in by_file.items():
            texts[file] = self._text_of(file, texts).with_tools(added)
        homes = [self._add_policy(draft, texts) for draft in additions.agents]
        changed = {file: text for file, text in texts.items() if text != self._texts.get(file)}
        if not (additions.tools or additions.agents):
            return []
        self._verify(texts, additions)
        for file in changed.keys() & self._stored.keys():
            if _stored(file) != self._stored[file]:
                raise UserError(f"{file} was changed meanwhile, so nothing was written", "run the command again")
        for file, text in changed.items():
            mark = codecs.BOM_UTF8 * self._stored.get(file, b"").startswith(codecs.BOM_UTF8)
            write_whole(file, mark + text.encode(), replace=file in self._stored)
        return homes

    @staticmethod
    def _text_of(file: Path, texts: dict[Path, str]) -> PolicyText:
        return PolicyText(texts[file], is_json_lines=is_json_lines(file, texts[file]))

    def _load(self, texts: dict[Path, str]) -> dict[CompiledPolicy, Document]:
        with standing_in(texts):
            return policy_documents(sorted(texts))

    def _place_of(self, document: Document) -> int:
        return [each for each in self._documents.values() if each.file == document.file].index(document)

    def _add_policy(self, draft: Draft, texts: dict[Path, str]) -> Path:
        last = max(document.file for document in self._documents.values())
        if self._path.is_dir():
            stem = re.sub(r"[^a-z0-9]+", "-", draft.agent.name.lower())[:60].strip("-") or "agent"
            stems = (stem, *(f"{stem}-{number}" for number in range(2, len(texts) + 3)))
            files = (self._path / f"{each}.yaml" for each in stems)
            file = next((file for file in files if file not in texts and not file.exists()), None)
            # A tie goes to the first by path, and the new policy must take no run from an old one.
            has_rival = "agent" not in draft.agent.match or not all(each.spec.match.agent for each in self._documents)
            if file and (file > last or not has_rival):
                texts[file] = draft.text()
                return file
        texts[last] = self._text_of(last, texts).with_policy(draft)
        return last

    def _verify(self, texts: dict[Path, str], additions: Additions) -> None:
        entries = {
            policy: {name: entry_of(guesses) for name, guesses in tools.items()}
            for policy, tools in additions.tools.items()
        }
        expected = [_with_tools(policy.spec, entries.get(policy, {})) for policy in self._documents]
        expected += [Policy.model_validate(draft.spec()) for draft in additions.agents]
        try:
            found = [policy.spec for policy in self._load(texts)]
            if len(found) == len(expected) and all(spec in found for spec in expected):
                return
            cause = "it would change what is there, as where policies share their `tools` through `<<` or `include`"
        except UserError as error:
            cause = f"it would not load ({error})"
        by_hand = [
            f"under `tools` at {self._documents[policy].place()}, add {flow(tools)}"
            for policy, tools in entries.items()
        ]
        by_hand += [f"draft {draft.agent.name} with --agent" for draft in additions.agents]
        raise UserError(f"{self._path} was not updated: {cause}", "; ".join(by_hand))


def _with_tools(spec: Policy, entries: dict[str, Any]) -> Policy:
    added = {name: Tool.model_validate(entry) for name, entry in entries.items()}
    return spec.model_copy(update={"tools": spec.tools | added})


def _stored(file: Path) -> bytes:
    read_text(file)  # which names what is wrong with a file that cannot be read
    return file.read_bytes()
