"""Rules that are easier to state in Python than in a condition."""

import re
from collections.abc import Iterator
from decimal import Decimal

from tracegrade import Call, Run, check


@check(tool="send_payout", dimension="tool")
def bad_iban(call: Call) -> str | None:
    iban = call.args["iban"].replace(" ", "").upper()
    digits = "".join(str(int(sign, 36)) for sign in iban[4:] + iban[:4] if sign.isalnum())
    return None if digits and int(digits) % 97 == 1 else f"{iban} has a wrong checksum."


@check(tool="send_payout")
def more_than_invoiced(call: Call) -> tuple[str, Call] | None:
    for earlier in reversed(call.earlier):
        if earlier.name == "get_invoice" and earlier.ok and earlier.args["id"] == call.args["invoice"]:
            total = sum(Decimal(str(line["price"])) * line["quantity"] for line in earlier.result["lines"])
            is_more = Decimal(str(call.args["amount"])) > total
            return (f"The invoice comes to {total}.", earlier) if is_more else None
    return "The invoice was not read.", call


@check(dimension="state")
def payout_not_reported(run: Run) -> Iterator[tuple[str, Call]]:
    for call in run.calls:
        if call.name == "send_payout" and call.ok and call.this_turn:
            figures = re.findall(r"\d+(?:\.\d+)?", run.answer.replace(",", ""))
            if call.args["amount"] not in map(float, figures):
                yield f"The answer does not mention the payout of {call.args['amount']}.", call
