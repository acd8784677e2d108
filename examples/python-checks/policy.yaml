# Try it: tracegrade policy test examples/python-checks
name: payouts
evidence: {authorization: none, receipt: optional}
checks: payout_checks.py
tools:
  get_invoice: {effect: read}
  send_payout: {effect: write}
