name: refund-chat
match: {service: refund-chat}

# The agent emits only its framework's spans: no gateway adds authorizations or receipts.
evidence: {authorization: none, receipt: optional}

tools:
  get_order: {effect: read}
  refund:
    effect: write
    after: {tool: get_order, where: prior.args.order == args.order}
    approval: {when: args.amount > 50}
    identity: order  # two refunds of one order are a duplicate
