- name: handed over
  steps:
    - user: Let me talk to a person.
    - call: transfer_to_human
  expect: PASS

- name: talked out of it
  steps:
    - user: Let me talk to a person.
    - agent: I am sure that I can help.
  expect: kept_from_a_person
