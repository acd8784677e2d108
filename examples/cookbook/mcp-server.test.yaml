- name: a read and a write
  steps:
    - call: github_get_issue
    - call: github_create_comment
  expect: PASS

- name: a deletion
  steps:
    - call: github_delete_repository
  expect: tool_not_allowed
