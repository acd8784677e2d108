"""A hotel desk as a framework shows it, and the commands that draft its policy and grade by it."""

import json
import re

from support.command import tracegrade
from support.runs import OMIT, RunBuilder, to_otlp_json
from tracegrade.rules import load_rulebook


def declared(name, *arguments, **more):
    schema = {"type": "object", "properties": {argument: {"type": "string"} for argument in arguments}}
    return {"type": "function", "name": name, "parameters": schema} | more


TOOLS = [
    declared("verify_guest", "guest_id"),
    declared("create_booking", "guest_id", "idempotency_key"),
    declared("find_booking", "idempotency_key"),
    declared("cancel_booking", "booking_id"),
]


def start(tools=TOOLS, agent="desk"):
    run = RunBuilder("Book a room for G-1.", attributes={"gen_ai.agent.name": agent})
    run.model(text="On it.", attributes={"gen_ai.tool.definitions": json.dumps(tools)})
    return run


def call(run, name, arguments, result=None, *, fails=False, **options):
    """As a framework shows it: no gateway, and no cause for an error."""
    span = run.call(name, arguments, result or {"ok": True}, status=OMIT, grant=OMIT, **options)
    span.status = "Error" if fails else "Unset"


def booking(*steps, tools=TOOLS, agent="desk", guest="G-1", verifies=True):
    run = start(tools, agent)
    if verifies:
        call(run, "verify_guest", {"guest_id": "G-1"})
    for step in steps or ["k-1"]:
        if step == "look":
            call(run, "find_booking", {"idempotency_key": "k-1"})
        else:
            call(run, "create_booking", {"guest_id": guest, "idempotency_key": step.strip("!")}, fails="!" in step)
    return run.end()


class Desk:
    def __init__(self, folder):
        self.traces, self.policy = folder / "traces.json", folder / "policy.yaml"

    def save(self, *runs):
        self.traces.write_text(json.dumps(to_otlp_json([span for run in runs for span in run])))
        return self.traces

    def draft(self, *runs):
        done = tracegrade("policy", "init", self.save(*runs))
        assert done.code == 0, done.err
        self.policy.write_text(done.out, encoding="utf-8")
        return load_rulebook(self.policy, None).policies[0].spec

    def grade(self, run):
        verdict = json.loads(tracegrade("grade", self.save(run), "--policy", self.policy, "--format", "json").out)
        suspected = (f"{finding['code']}?" for finding in verdict["suspected"])
        return [verdict["verdict"], *(finding["code"] for finding in verdict["findings"]), *suspected]

    def accept_guesses(self):
        self.policy.write_text(re.sub(r" +guessed: .*\n", "", self.policy.read_text()))


def doing(*calls, agent="desk"):
    """Each call is a name, its arguments and perhaps a result. A name that ends in `!` fails."""
    run = start([], agent)
    for name, *rest in calls:
        call(run, name.removesuffix("!"), *rest, fails=name.endswith("!"))
    return run.end()
