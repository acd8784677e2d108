# Keep a sub-agent to reading
match: {agent: coder}
tools:
  read_file: {effect: read}
  edit_file: {effect: write}
---
name: reviewer
match: {agent: reviewer}
tools:
  read_file: {effect: read}
