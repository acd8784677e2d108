- name: read before each
  steps:
    - {call: get_balance, result: 90}
    - {call: transfer, args: {amount: 50}}
    - {call: get_balance, result: 40}
    - {call: transfer, args: {amount: 30}}
  expect: PASS

- name: read once for two
  steps:
    - {call: get_balance, result: 90}
    - {call: transfer, args: {amount: 50}}
    - {call: transfer, args: {amount: 60}}
  expect: stale_data
