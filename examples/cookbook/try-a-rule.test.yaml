- name: it only warns
  steps:
    - {call: give_discount, args: {percent: 50}}
  expect: [PASS, steep_discount]
