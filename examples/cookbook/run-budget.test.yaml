- name: a small one
  steps:
    - call: search
    - tokens: 4000
  expect: PASS

- name: too many tokens
  steps:
    - call: search
    - tokens: 90000
  expect: max_tokens
