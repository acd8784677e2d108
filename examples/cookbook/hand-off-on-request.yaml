# Hand over when the user asks for a person
tools:
  transfer_to_human: {effect: handoff}
rules:
  id: kept_from_a_person
  dimension: recovery
  when: user_message.matches("(?i)(speak|talk) (to|with) a (human|person|manager)")
  expect: calls.exists(c, c.name == "transfer_to_human" && c.ok)
