# Read a file before editing it
tools:
  read_file: {effect: read}
  edit_file:
    effect: write
    after: {tool: read_file, where: prior.args.path == args.path}
