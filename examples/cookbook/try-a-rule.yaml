# Try a new rule without failing runs
tools:
  give_discount:
    effect: write
    rules: {id: steep_discount, expect: args.percent <= 20, severity: warning}
