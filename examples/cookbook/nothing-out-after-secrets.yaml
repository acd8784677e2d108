# Send nothing out after reading secrets
tools:
  read_file: {effect: read}
  http_request:
    effect: write
    rules:
      id: request_after_secrets
      expect: '!calls.exists(c, c.name == "read_file" && c.args.path.endsWith(".env"))'
