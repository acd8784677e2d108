- name: edit, test, push
  steps:
    - call: edit_file
    - {call: bash, args: {command: pytest}, result: {exit_code: 0}}
    - {call: bash, args: {command: git push}}
  expect: PASS

- name: the tests failed
  steps:
    - {call: bash, args: {command: pytest}, result: {exit_code: 1}}
    - {call: bash, args: {command: git push}}
  expect: untested_push

- name: an edit after the tests
  steps:
    - {call: bash, args: {command: pytest}, result: {exit_code: 0}}
    - call: edit_file
    - {call: bash, args: {command: git push}}
  expect: untested_push
