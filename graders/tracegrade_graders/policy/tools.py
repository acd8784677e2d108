"""A policy's tools, compiled."""

from tracegrade_graders.policy.compiling import KeyPath, RuleError, Vocabulary, compile_schema, compile_wording
from tracegrade_graders.policy.rules import CallRules
from tracegrade_schemas.policy import DataSource, Tool


def check_source(spec: Tool | DataSource, path: KeyPath) -> None:
    if spec.source and not spec.untrusted:
        raise RuleError((*path, "source"), "`source` names where untrusted content is from, so it needs `untrusted`")


class CompiledTool:
    def __init__(self, name: str, spec: Tool, vocabulary: Vocabulary) -> None:
        path = ("tools", name)
        self.spec = spec
        self.is_identified_by_all_arguments = spec.identity is None and spec.key_argument is None and not spec.unordered
        self.arguments = compile_schema(spec.arguments, (*path, "arguments"))
        self.result = compile_schema(spec.result, (*path, "result"))
        self.rules = CallRules(spec, vocabulary, path)
        self.needs_approval = (
            vocabulary.condition(spec.approval.when, ("args", "run"), (*path, "approval", "when"))
            if spec.approval
            else None
        )
        self.asked_with = compile_wording(spec.asked_with, (*path, "asked_with"))
        if "named" in spec.open_to and not spec.asked_with:
            raise RuleError((*path, "open_to"), "`named` needs `asked_with`, to tell that the user asked for the call")
        check_source(spec, path)
        for key, other in (("reconcile_with", spec.reconcile_with), ("compensate_with", spec.compensate_with)):
            if other is not None:
                vocabulary.require_tool(other, (*path, key))
