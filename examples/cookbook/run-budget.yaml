# Keep a run within its tokens and time
limits: {max_tokens: 50000, max_duration: 5m}
tools:
  search: {effect: read}
