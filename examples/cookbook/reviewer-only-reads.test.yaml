- name: the coder edits
  run: {agent: coder}
  steps:
    - {call: read_file, by: reviewer}
    - call: edit_file
  expect: PASS

- name: the reviewer edits
  run: {agent: coder}
  steps:
    - {call: edit_file, by: reviewer}
  expect: tool_not_allowed
