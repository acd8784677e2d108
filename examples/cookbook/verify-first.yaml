# Verify the customer before any change
tools:
  verify_customer: {effect: read}
  update_*:
    effect: write
    after: {tool: verify_customer, where: prior.result.verified}
