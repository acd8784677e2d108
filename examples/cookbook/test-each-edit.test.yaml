- name: two edits, one test run
  steps:
    - {call: edit_file, args: {path: a.py}}
    - {call: edit_file, args: {path: b.py}}
    - call: run_tests
  expect: PASS

- name: a note needs none
  steps:
    - {call: edit_file, args: {path: notes.md}}
  expect: PASS

- name: no test
  steps:
    - call: run_tests
    - {call: edit_file, args: {path: a.py}}
  expect: untested_edit
