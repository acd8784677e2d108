# Write to each person at most twice in a conversation
tools:
  send_email:
    effect: write
    limits: {id: pestering, at_most: 2, per: conversation, by: to}
