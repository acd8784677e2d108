# Release each lock within ten minutes
tools:
  unlock: {effect: write}
  lock:
    effect: write
    followed_by: {tool: unlock, where: later.args.name == args.name, within: 10m}
