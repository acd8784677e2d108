- name: released
  steps:
    - {call: lock, args: {name: db}}
    - {call: unlock, args: {name: db}}
  expect: PASS

- name: too late
  steps:
    - {call: lock, args: {name: db}}
    - wait: 1h
    - {call: unlock, args: {name: db}}
  expect: follow_up_missing
