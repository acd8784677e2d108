# A refund desk, with limits that reach over conversations.
name: refund-desk
match: {agent: refund-desk}
evidence: {authorization: none, receipt: optional}

tools:
  refund:
    effect: write
    rules:
      id: no_yes
      message: A refund needs the word "yes" in the user's latest message.
      expect: user_message.matches("(?i)\\byes\\b")
    limits: {id: daily_refunds, sum: args.amount, at_most: 500, per: user, within: 24h}
  send_email:
    effect: write
    limits: {id: too_many_emails, at_most: 3, per: conversation}
