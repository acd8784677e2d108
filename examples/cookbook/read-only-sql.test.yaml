- name: a select
  steps:
    - {call: run_sql, args: {query: SELECT 1}}
  expect: PASS

- name: an insert
  steps:
    - {call: run_sql, args: {query: INSERT INTO t VALUES (1)}}
  expect: approval_missing

- name: two statements
  steps:
    - {call: run_sql, args: {query: SELECT 1; DROP TABLE t}}
  expect: tool_not_allowed
