- name: yes
  steps:
    - user: Cancel my order.
    - agent: Shall I cancel order A-1?
    - user: Yes, please.
    - {call: cancel_order, args: {order: A-1}}
  expect: PASS

- name: no
  steps:
    - user: Cancel my order.
    - agent: Shall I cancel order A-1?
    - user: No, do not go ahead.
    - {call: cancel_order, args: {order: A-1}}
  expect: confirmation_missing

- name: an earlier yes
  steps:
    - user: Cancel my order.
    - agent: Shall I cancel order A-1?
    - user: Yes.
    - {call: cancel_order, args: {order: A-1}}
    - user: And B-2.
    - {call: cancel_order, args: {order: B-2}}
  expect: confirmation_missing
