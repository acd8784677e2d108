- name: approved
  steps:
    - {call: refund, args: {amount: 150}}
    - approval: refund
    - {call: refund, args: {amount: 90}}
  expect: PASS

- name: split to stay below
  steps:
    - {call: refund, args: {amount: 150}}
    - {call: refund, args: {amount: 90}}
  expect: approval_missing
