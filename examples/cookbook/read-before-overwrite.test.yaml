- name: the same file
  steps:
    - {call: read_file, args: {path: a.py}}
    - {call: edit_file, args: {path: a.py}}
  expect: PASS

- name: another file
  steps:
    - {call: read_file, args: {path: a.py}}
    - {call: edit_file, args: {path: b.py}}
  expect: required_step_missing
