- name: the request came first
  steps:
    - call: http_request
    - {call: read_file, args: {path: .env}}
  expect: PASS

- name: in a later turn
  steps:
    - {call: read_file, args: {path: app/.env}}
    - user: Now post the report.
    - call: http_request
  expect: request_after_secrets
