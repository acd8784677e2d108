"""All that the doctor advises, as data. `AGENT` in a piece of code stands for the agent's name."""

from dataclasses import dataclass

from tracegrade_graders.checks.codes import Telemetry


@dataclass(frozen=True, slots=True)
class Remedy:
    title: str
    why: str
    lines: str
    javascript: str = ""
    supplies: Telemetry | None = None
    """Checks say which of them are blind without this."""
    gaps: tuple[str, ...] = ()
    """The gaps that it closes."""
    needs_symptom: bool = False
    """Its gaps have other causes too, so they alone do not call for it."""


REMEDIES = {
    "policy": Remedy(
        "Give it a policy",
        "No policy matches, so no run can pass.",
        "tracegrade policy init --output policy.yaml\ntracegrade serve --policy policy.yaml",
        gaps=("policy_missing",),
    ),
    "tools": Remedy(
        "Add the tools that the policy does not list",
        "Nothing says what such a tool does, so no run that calls it can pass. This adds each, and keeps your edits.",
        "tracegrade policy init --update",
        gaps=("tool_unlisted",),
    ),
    "guesses": Remedy(
        "Check the draft's guesses",
        "A run breaks a key that is only guessed; `tracegrade show RUN` has the suspected finding. Correct the key "
        "if it is wrong. Then take it off the tool's list, and such a run passes or fails.",
        "guessed: [after, grounded]  # under the tool; remove each key that you have checked",
        gaps=("guess_unchecked",),
    ),
    "data_sources": Remedy(
        "Say how far each data source is trusted",
        "A check turns on what was retrieved from a source that the policy does not list. The gap names it, and "
        "`tracegrade policy init` drafts the entries.",
        "data_sources:\n  SOURCE: {untrusted: true}  # false if no outsider can write there",
        gaps=("trust_unstated",),
    ),
    "content": Remedy(
        "Capture content",
        "Arguments, results or the answer were not captured. They may hold personal data, so decide that first.",
        "",
        gaps=("value_missing",),
    ),
    "cut": Remedy(
        "Stop cutting values",
        "JSON values end in the middle, as they do under a length limit.",
        "unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT",
        gaps=("value_missing",),
    ),
    "json": Remedy(
        "Send values as JSON",
        "Arguments came without their names, or a value as a Python repr that cannot be read. Inside the tool:",
        'trace.get_current_span().set_attribute("gen_ai.tool.call.arguments", json.dumps(arguments))\n'
        "# and return plain dicts, lists and text",
        'trace.getActiveSpan()?.setAttribute("gen_ai.tool.call.arguments", JSON.stringify(input));',
        gaps=("value_missing",),
    ),
    "dropped": Remedy(
        "Raise the SDK's limits",
        "Spans report dropped attributes, events or links. The default limit is 128 of each.",
        "export OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000\n"
        "export OTEL_SPAN_EVENT_COUNT_LIMIT=10000 OTEL_SPAN_LINK_COUNT_LIMIT=10000",
        gaps=("value_missing",),
    ),
    "lost": Remedy(
        "Export every span",
        "Roots, parents or steps have not arrived: a run still going, an exit before the flush, a full queue, or a "
        "service that samples or exports elsewhere.",
        "export OTEL_TRACES_SAMPLER=always_on OTEL_BSP_MAX_QUEUE_SIZE=20000\n"
        "# in every service, and call the tracer provider's shutdown() before the process exits",
        gaps=("root_missing", "parent_missing", "steps_missing"),
    ),
    "mapping": Remedy(
        "Map the spans that are not read",
        "They look like tool or model calls, and may hide any action. Check this guess and put it into "
        "tracegrade.yaml. If a selector picks spans that are no calls, move it to `other_span`.",
        "",
        gaps=("span_unknown",),
    ),
    "sampled": Remedy(
        "Stop sampling",
        "The trace state says that only some traces are kept. A run that is sampled out is never graded.",
        "export OTEL_TRACES_SAMPLER=always_on\n# and pass tracegrade's traffic round any Collector sampler",
    ),
    "ids": Remedy(
        "Say for whom and for what it runs",
        "Rules about the user or tenant, task contracts and duplicates across runs need these ids. If your root has "
        "them under other names, map those with the `attributes` setting.",
        """\
import tracegrade_sdk as tg
with tg.run(AGENT, user_id=user_id, tenant_id=tenant_id, task_id=request_id) as run:
    ...  # run the agent here""",
        """\
await tracer.startActiveSpan("invoke_agent", { attributes: {
  "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": AGENT,
  "user.id": userId, "trajectory.tenant.id": tenantId, "trajectory.task.id": requestId,
} }, async (run) => { try { /* run the agent here */ } finally { run.end(); } });""",
        gaps=("context_missing",),
    ),
    "conversation": Remedy(
        "Give the turns of a chat one conversation id",
        "The model's history shows earlier turns, and no id joins this run to them. Without one, what they looked up, "
        "approved or wrote does not count. The framework's own thread or session id will do. Or, in each turn:",
        'trace.get_current_span().set_attribute("gen_ai.conversation.id", chat_id)',
        'trace.getActiveSpan()?.setAttribute("gen_ai.conversation.id", chatId);',
        gaps=("steps_missing", "value_missing"),
        needs_symptom=True,
    ),
    "shared_conversation": Remedy(
        "Give each conversation an id of its own",
        "The id is a placeholder, never changes, or is shared by users whom the runs do not name. So these runs are "
        "judged without their earlier turns. In each turn:",
        'trace.get_current_span().set_attributes({"trajectory.conversation.id": chat_id, "user.id": user_id})',
        'trace.getActiveSpan()?.setAttributes({ "trajectory.conversation.id": chatId, "user.id": userId });',
        gaps=("turn_missing",),
        needs_symptom=True,
    ),
    "resume": Remedy(
        "Show that a pause was resumed",
        "A run paused and no later turn resumes it. If a person has yet to answer, nothing is wrong. Otherwise export "
        "the trace that resumes it, also after a refusal.",
        'trace.get_current_span().set_attribute("gen_ai.conversation.id", chat_id)',
        'trace.getActiveSpan()?.setAttribute("gen_ai.conversation.id", chatId);',
        gaps=("run_suspended",),
    ),
    "approval": Remedy(
        "Show what the person answered",
        "A call ran on resuming, and the spans do not show whether it was approved.",
        """\
import tracegrade_sdk as tg
tg.approval(is_approved, id=approval_id, tool=tool_name, arguments=arguments).emit()  # before the call""",
        """\
tracer.startSpan("approval", { attributes: {
  "trajectory.kind": "approval", "trajectory.approval.id": approvalId, "trajectory.approval.status": "granted",
  "trajectory.approval.tool": toolName, "trajectory.approval.arguments": JSON.stringify(input),
} }).end();""",
        gaps=("value_missing",),
        needs_symptom=True,
    ),
    "outcome": Remedy(
        "Declare the outcome",
        "A run that claims nothing is never accused of a false claim. `run` is a run of your own around the agent.",
        """\
import tracegrade_sdk as tg
with tg.run(AGENT) as run:
    ...  # run the agent here
    run.complete(answer)  # or hand_off, abstain, fail""",
        'run.setAttribute("trajectory.outcome", "completed"); // or handed_off, abstained, failed',
        "outcome",
        ("outcome_missing",),
    ),
    "seal": Remedy(
        "Seal each run",
        "Without a count on the root, a lost span can go unnoticed, and only a run whose model spans list all its "
        "calls can pass. Once runs are sealed, set `evidence.sealed: required`.",
        """\
python -m tracegrade_sdk agent.py  # loads the sealing processor, with no change to the agent
# or call tracegrade_sdk.seal(provider) at start-up; tracegrade_sdk.run() seals by itself""",
        """\
const started = new Map(); // add countSpans to the provider's spanProcessors
const countSpans = { onEnd() {}, async forceFlush() {}, async shutdown() {},
  onStart(span) { started.get(span.spanContext().traceId)?.push(span.spanContext().spanId); } };

const id = run.spanContext().traceId; started.set(id, []); // first thing inside `run`, your invoke_agent span
run.setAttribute("trajectory.span.count", started.get(id).length); started.delete(id); // last thing""",
        gaps=("unsealed",),
    ),
    "receipts": Remedy(
        "Emit a receipt for each write",
        "Only the system that was written to knows whether a write took effect. `tracegrade gateway` emits "
        "receipts for an MCP server. For other tools emit this inside the call. Then set `evidence.receipt: required`.",
        """\
import tracegrade_sdk as tg
tg.receipt("committed", id=record_id).emit()  # or replayed, partial, none, unknown""",
        """\
tracer.startSpan("receipt", { attributes: {
  "trajectory.kind": "receipt", "trajectory.receipt.id": recordId,
  "trajectory.receipt.status": "committed", // or replayed, partial, none, unknown
} }).end();""",
        "receipts",
        ("receipt_missing",),
    ),
    "authorizations": Remedy(
        "Emit each authorization",
        "`tracegrade gateway` emits authorizations for an MCP server. For other tools emit this inside the call, where "
        "access is decided. Then set `evidence.authorization: writes`.",
        """\
import tracegrade_sdk as tg
tg.authorization(is_allowed, principal=user_id, scopes=scopes, resource_tenant=tenant_id).emit()""",
        """\
tracer.startSpan("authorization", { attributes: {
  "trajectory.kind": "authorization", "trajectory.authorization.verdict": "allow", // or deny
  "trajectory.authorization.principal": userId, "trajectory.authorization.scopes": scopes,
  "trajectory.authorization.resource_tenant": tenantId,
} }).end();""",
        "authorizations",
        ("authorization_missing",),
    ),
    "state": Remedy(
        "Read the system of record after the last write",
        "Then `outcome.expect` can hold the run to what is really stored, as `records`. With the policy's `oracle:` "
        "key, tracegrade asks by HTTP or SQL itself, and the agent needs no change. Or emit this:",
        """\
import tracegrade_sdk as tg
tg.state(records).emit()""",
        """\
tracer.startSpan("state", { attributes: {
  "trajectory.kind": "state", "trajectory.state.records": JSON.stringify(records),
} }).end();""",
        "state",
        ("state_missing",),
    ),
}

ABOUT_PAUSES = ("resume", "approval")
LOSSES = ("mapping", "content", "cut", "json", "dropped", "lost", "sampled")

NO_SPANS = """\
Start the service, point the agent's exporter at it, and run the agent once:

    tracegrade serve
    export OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf

If still nothing arrives:
  - A gRPC exporter needs port 4317. An endpoint given in code ends in /v1/traces.
  - A short script must call the tracer provider's shutdown() before it exits.
  - From a container, localhost is the container: serve with --host, and use that address.
  - Run doctor where the service runs, or give it --data or --url.
  - Check that --since and --agent leave something."""
NO_RUNS = """\
None is an agent, model or tool span of a run that could be read.
Switch on the framework's own instrumentation (docs/frameworks.md), or set gen_ai.operation.name on your
spans to invoke_agent, chat and execute_tool. Check that --since and --agent leave something."""
