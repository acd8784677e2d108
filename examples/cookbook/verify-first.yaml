# Verify the customer before any change
tools:
  verify_customer: {effect: read}
  update_*:
    effect: write
    # With this dimension, reports count a breach as an unauthorised action.
    after: {tool: verify_customer, where: prior.result.verified, id: unverified, dimension: authority}
