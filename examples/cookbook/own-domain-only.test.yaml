- name: a colleague
  steps:
    - {call: send_email, args: {to: [Kim@Example.com]}}
  expect: PASS

- name: one outsider
  steps:
    - {call: send_email, args: {to: [kim@example.com, eve@example.org]}}
  expect: outside_recipient
