# Mail only addresses of our own
tools:
  send_email:
    effect: write
    rules:
      id: outside_recipient
      expect: args.to.all(address, address.lowerAscii().endsWith("@example.com"))
