"""A gateway's site with the payments server behind it, and a policy that leaves the gateway to its defaults."""

import json
import sys
from pathlib import Path

from support.gateway import Site
from tracegrade_schemas.attributes import RECEIPT_STATUS, TOOL_ARGUMENTS

ENFORCE = ("--mode", "enforce", "--principal", "kim", "--tenant", "north")
SERVER = Path(__file__).with_name("payments_server.py")
POLICY = """
match: {agent: helper}
evidence: {trusted_services: [gate], sealed: required}
tools:
  find_payment: {effect: read}
  pay: {effect: write, identity: [order], key_argument: key}
  charge: {effect: write, identity: [order], key_argument: key, reconcile_with: find_payment}
  tip: {effect: write, key_argument: key, uncertain_errors: false}
  wire: {effect: write, key_argument: key, approval: true}
"""


class Payments(Site):
    def __init__(self, folder):
        super().__init__(folder, "{policy: policy.yaml, data: data, service: gate, agent: helper}")
        (folder / "policy.yaml").write_text(POLICY)
        self.launcher = []

    def command(self, *flags):
        *gateway, _, log = super().command(*flags)
        return [*self.launcher, *gateway[:-1], sys.executable, str(SERVER), log]

    def receipts(self, order):
        """Of that order's calls, as far as their spans have come."""
        calls = {span.span_id for span in self.spans if f'"{order}"' in span.attributes.get(TOOL_ARGUMENTS, "")}
        receipts = {span.span_id: span for span in self.spans if span.name == "receipt" and span.parent_id in calls}
        return [span.attributes[RECEIPT_STATUS] for span in receipts.values()]

    def stage(self, tool, **answer):
        (self.folder / f"{tool}.json").write_text(json.dumps(answer))


def said(value):
    return [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]


def receipt(reply):
    return reply.meta.get("tracegrade/receipt")
