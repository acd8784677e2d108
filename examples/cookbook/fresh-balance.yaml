# Read the balance again after each transfer
tools:
  get_balance: {effect: read}
  transfer:
    effect: write
    after: {tool: get_balance, max_age: 5m, since: transfer}
