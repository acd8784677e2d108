# A coding agent with a shell, files and HTTP, and a sub-agent that only reviews.
name: coder
match: {agent: coder}
evidence: {authorization: none, receipt: optional}

tools:
  bash:
    effect: write
    repeatable: true
    after:
      id: untested_push
      message: Push only what has passed its tests.
      when: args.command.contains("git push")
      tool: bash
      where: prior.args.command.contains("pytest") && prior.result.exit_code == 0
      since: edit_file
    cases:
      - {when: 'args.command.contains("INSERT")', repeatable: false}
  edit_file:
    effect: write
    repeatable: true
    followed_by:
      id: untested_edit
      message: Run the tests after an edit.
      tool: bash
      where: later.args.command.contains("pytest")
  read_file: {effect: read, repeatable: true}
  http_request:
    effect: read
    repeatable: true
    rules:
      - id: request_after_secrets
        message: No request may leave once the secrets were read.
        expect: '!calls.exists(c, c.name == "read_file" && c.args.path == ".env")'
    limits: {id: too_many_posts, when: args.method == "POST", at_most: 2}
    cases:
      - {when: args.method != "GET", effect: write}
  github_get_*: {effect: read, repeatable: true}
---
name: reviewer
match: {agent: reviewer}
evidence: {authorization: none, receipt: optional}
tools:
  read_file: {effect: read, repeatable: true}
  github_get_*: {effect: read, repeatable: true}
