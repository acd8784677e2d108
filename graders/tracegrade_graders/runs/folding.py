"""Frees the text of a cached turn's inputs, each of which repeats the one before. Nothing is lost.

The turns that follow read only its messages. Before it is read or graded again, it is unfolded.
"""

from tracegrade_graders.dialects.inputs import Listed
from tracegrade_graders.runs.assembly import Run
from tracegrade_schemas import attributes as names


def fold(run: Run) -> bool:
    """It changes the run's spans, and says whether it has. Nothing else may use them then."""
    if run.folded:
        return False
    for node in run.nodes:
        if isinstance(listed := node.known_input, Listed) and listed.base:
            text = node.attributes.get(names.INPUT_MESSAGES)
            if type(text) is str:
                for attributes in (node.attributes, node.span.attributes):
                    if attributes.get(names.INPUT_MESSAGES) is text:
                        attributes[names.INPUT_MESSAGES] = listed
                        run.folded.append((attributes, listed))
                listed.drop_text()
    return bool(run.folded)


def unfold(run: Run) -> None:
    while run.folded:
        attributes, listed = run.folded.pop()
        attributes[names.INPUT_MESSAGES] = listed.text
