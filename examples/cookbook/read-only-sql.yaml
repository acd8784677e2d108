# Let SQL read, insert with approval, and do nothing else
tools:
  run_sql:
    forbidden: true
    cases:
      - {when: 'args.query.matches("(?i)^select [^;]*;?$")', forbidden: false, effect: read}
      - {when: 'args.query.matches("(?i)^insert [^;]*;?$")', forbidden: false, effect: write, approval: true}
