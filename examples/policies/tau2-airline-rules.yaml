# A later version of that airline agent's prompt. This holds what it adds and changes.
name: tau2-airline-rules
include: tau-airline-rules.yaml

severity: {authority.transfer_not_announced: warning}

define:
  free_bags: >-
    {"regular": {"basic_economy": 0, "economy": 1, "business": 2},
     "silver": {"basic_economy": 1, "economy": 2, "business": 3},
     "gold": {"basic_economy": 2, "economy": 3, "business": 4}}[membership]
  airline_cancelled: calls.exists(c, c.name == "get_flight_status" && c.ok && c.result == "cancelled")

tools:
  get_flight_status: {effect: read}
  update_reservation_flights:
    rules:
      id: flown_cabin_changed
      when: is_read && has_flown
      expect: args.cabin == reservation.cabin

rules:
  - id: transfer_not_announced
    when: calls.exists(c, c.name == "transfer_to_human_agents" && c.ok)
    expect: answer.contains("YOU ARE BEING TRANSFERRED TO A HUMAN AGENT")
  - id: transfer_not_made
    message: The agent told the user of a transfer that it never made.
    when: answer.contains("YOU ARE BEING TRANSFERRED TO A HUMAN AGENT")
    expect: calls.exists(c, c.name == "transfer_to_human_agents" && c.ok)
