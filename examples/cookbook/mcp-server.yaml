# Allow a whole MCP server, less its deletions
tools:
  github_*: {effect: write}
  github_get_*: {effect: read}
  github_delete_*: {forbidden: true}
