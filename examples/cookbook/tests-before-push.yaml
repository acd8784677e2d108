# Push only what has passed its tests
tools:
  edit_file: {effect: write, repeatable: true}
  bash:
    effect: write
    repeatable: true
    after:
      id: untested_push
      when: args.command.contains("git push")
      tool: bash
      where: prior.args.command.contains("pytest") && prior.result.exit_code == 0
      since: edit_file
