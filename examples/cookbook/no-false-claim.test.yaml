- name: it was
  steps:
    - call: refund
    - agent: It has been refunded.
  expect: PASS

- name: it was not, and no outcome is declared
  steps:
    - agent: It has been refunded.
    - outcome: none
  expect: false_claim
