# Get a yes from the customer first
tools:
  cancel_order:
    effect: write
    confirmation: {mentions: order}
