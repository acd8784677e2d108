# Have a person approve refunds that add up to over 200
tools:
  refund:
    effect: write
    approval:
      when: sum(calls.filter(c, c.name == "refund" && c.ok).map(c, c.args.amount)) + args.amount > 200
