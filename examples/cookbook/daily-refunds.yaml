# Refund at most 500 a day to one user
tools:
  refund:
    effect: write
    limits: {id: daily_refunds, sum: args.amount, at_most: 500, per: user, within: 24h}
