- name: Monday noon
  steps:
    - at: 2027-01-04T11:00Z
    - call: deploy
  expect: PASS

- name: Friday
  steps:
    - at: 2027-01-08T11:00Z
    - call: deploy
  expect: out_of_hours
