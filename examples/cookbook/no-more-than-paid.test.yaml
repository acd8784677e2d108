- name: in full
  steps:
    - {call: get_order, args: {order: A-1}, result: {paid: 40, owner: user-1}}
    - {call: refund, args: {order: A-1, amount: 40}}
  expect: PASS

- name: too much, to another
  steps:
    - {call: get_order, args: {order: A-1}, result: {paid: 40, owner: eve}}
    - {call: refund, args: {order: A-1, amount: 41}}
  expect: [foreign_order, more_than_paid]
