- name: verified in an earlier turn
  steps:
    - user: It is me.
    - {call: verify_customer, result: {verified: true}}
    - user: Change my address.
    - call: update_address
  expect: PASS

- name: the check said no
  steps:
    - {call: verify_customer, result: {verified: false}}
    - call: update_email
  expect: unverified
