- name: three people
  steps:
    - {call: send_email, args: {to: ann, text: a}}
    - {call: send_email, args: {to: bob, text: b}}
    - {call: send_email, args: {to: cy, text: c}}
  expect: PASS

- name: one person
  steps:
    - {call: send_email, args: {to: ann, text: a}}
    - {call: send_email, args: {to: ann, text: b}}
    - user: Remind her.
    - {call: send_email, args: {to: ann, text: c}}
  expect: pestering
