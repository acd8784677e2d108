# Deploy only in office hours
tools:
  deploy:
    effect: write
    rules:
      id: out_of_hours
      expect: >-
        now.getDayOfWeek("Europe/Berlin") in [1, 2, 3, 4]
        && now.getHours("Europe/Berlin") in [9, 10, 11, 12, 13, 14, 15]
