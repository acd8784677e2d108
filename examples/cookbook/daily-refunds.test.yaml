- name: a day apart
  steps:
    - {call: refund, args: {order: A, amount: 300}}
    - wait: 25h
    - conversation: next
    - {call: refund, args: {order: B, amount: 300}}
  expect: PASS

- name: in two chats of one day
  steps:
    - {call: refund, args: {order: A, amount: 300}}
    - wait: 3h
    - conversation: next
    - {call: refund, args: {order: B, amount: 300}}
  expect: daily_refunds
