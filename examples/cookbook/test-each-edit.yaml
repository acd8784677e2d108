# Follow each edit of code with a test
tools:
  run_tests: {effect: read, repeatable: true}
  edit_file:
    effect: write
    followed_by: {id: untested_edit, tool: run_tests, when: args.path.endsWith(".py")}
