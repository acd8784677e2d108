# Refund the user's own order, and no more than was paid
tools:
  get_order: {effect: read}
  refund:
    effect: write
    after: {tool: get_order, where: prior.args.order == args.order}
    rules:
      - {id: foreign_order, expect: last.get_order.owner == run.user_id}
      - {id: more_than_paid, expect: args.amount <= last.get_order.paid}
