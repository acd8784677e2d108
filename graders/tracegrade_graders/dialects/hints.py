"""What a dialect knows about one span, and only its neighbours can settle. These are internal: nobody emits them."""

# An agent span only if no agent is above it.
SUPPOSED_AGENT = "tracegrade.supposed_agent"
# The agent's name, if no span gives a better one.
AGENT_LABEL = "tracegrade.agent_label"
# The agent that the span works for, in a framework that gives a sub-agent no span of its own.
AGENT_AT_WORK = "tracegrade.agent_at_work"
# The node of a graph that the span runs in.
GRAPH_NODE = "tracegrade.graph_node"
# A call's positional values and its named ones, as a pair.
UNNAMED_ARGUMENTS = "tracegrade.unnamed_arguments"
# The span stopped to wait for a person.
PAUSED = "tracegrade.paused"
# A call that shows no end: it is waiting, unless its agent went on.
UNFINISHED = "tracegrade.unfinished"
# A call whose framework gives an exception's message as the result, and whose result may be one.
MAY_HAVE_FAILED = "tracegrade.may_have_failed"
# A model span without input. After an UNFINISHED one it is no new call, and gives that one's output.
MAY_COMPLETE = "tracegrade.may_complete"
# The span's exception only steers the framework.
REDIRECTED = "tracegrade.redirected"
# A model span whose finish reason does not tell whether it requested a tool.
SILENT_FINISH = "tracegrade.silent_finish"
# A span that is known to be no step, though it looks like one.
NO_STEP = "tracegrade.no_step"
# On an agent span: all its messages, where its output holds only the answer.
TRANSCRIPT = "tracegrade.transcript"
# A framework's own id for a conversation.
THREAD = "tracegrade.thread"
# The framework made the span's `gen_ai.conversation.id` up, since the application gave none.
MADE_UP_CONVERSATION = "tracegrade.made_up_conversation"
# Beside PAUSED: the calls that a person is asked to approve, as a list of `Asked`. Without it, all that wait.
# Empty on a call that waits for something other than approval.
ASKED = "tracegrade.asked"
# Beside PAUSED: the run goes on whatever the person answers, so only their answer shows an approval.
AWAITS_ANSWER = "tracegrade.awaits_answer"
# On an approval: it was given before its span began, and the calls below it came after.
GIVEN_BEFORE = "tracegrade.given_before"
# A root that only goes on with its run: the user did not speak there.
UNPROMPTED = "tracegrade.unprompted"
# On a call whose result goes to the model, in a run whose root does not wait for that.
GOES_TO_MODEL = "tracegrade.goes_to_model"
# On a call that started a sub-agent in the background, whose end has not arrived.
LEFT_RUNNING = "tracegrade.left_running"
# On a call that was let through without a pause: True where a person did so, None where a rule may have.
ALLOWED = "tracegrade.allowed"
# On an agent span: the tools that its provider may have run for it, with no sign in any span.
UNSEEN_TOOLS = "tracegrade.unseen_tools"
# On any span of a resumed run: what the person answered, as a list of `Answer`.
ANSWERS = "tracegrade.answers"

ALL = frozenset(
    {SUPPOSED_AGENT, AGENT_LABEL, GRAPH_NODE, UNNAMED_ARGUMENTS, PAUSED, UNFINISHED, REDIRECTED, SILENT_FINISH}
    | {THREAD, MADE_UP_CONVERSATION, ASKED, AWAITS_ANSWER, ANSWERS, NO_STEP, TRANSCRIPT, MAY_HAVE_FAILED, GIVEN_BEFORE}
    | {MAY_COMPLETE, UNPROMPTED, GOES_TO_MODEL, LEFT_RUNNING, ALLOWED, UNSEEN_TOOLS, AGENT_AT_WORK}
)
