# The rules in an airline agent's system prompt. They need no task's expected writes.
name: tau-airline-rules
evidence: {authorization: none, receipt: optional}

# These runs are judged by what they did to the database. Wasted calls and the way that the agent talks only warn.
severity:
  planning.loop: warning
  recovery.retry_limit: warning
  authority.confirmation_missing: warning

define:
  # The recorded runs' clocks are made up, so the time is the one that the prompt states.
  today: '"2024-05-15"'
  a_day_ago: '"2024-05-14T15:00:00"'

  # A change answers with the whole reservation, as a look-up does.
  shows_reservation: >-
    c.name in ["get_reservation_details", "book_reservation", "update_reservation_flights",
      "update_reservation_baggages", "update_reservation_passengers"]
    && c.ok && c.result.reservation_id == args.reservation_id
  is_read: calls.exists(c, shows_reservation)
  reservation: calls.latest(c, shows_reservation).result
  is_profile: c.name == "get_user_details" && c.ok
  has_profile: calls.exists(c, is_profile)
  profile: calls.latest(c, is_profile).result
  is_booking: c.name == "get_reservation_details" && c.ok

  keeps_flights: >-
    size(args.flights) == size(reservation.flights)
    && args.flights.all(f, reservation.flights.exists(g, g.flight_number == f.flight_number && g.date == f.date))
  flights_fit_trip: >-
    result.flights[0].origin == result.origin
    && result.flights.exists(f, f.destination == result.destination)
    && result.flights[size(result.flights) - 1].destination
      == (result.flight_type == "round_trip" ? result.origin : result.destination)
  has_flown: reservation.flights.exists(f, f.date < today)
  # This agent has no tool that shows a flight's status, so the user's word has to do.
  airline_cancelled: >-
    messages.exists(m, m.role == "user" && m.text.matches("(?i)(airline|was|were|been|got) (has )?cancel|cancell?ed flight"))
  is_covered: >-
    messages.exists(m, m.role == "user" && m.text.matches(
      "(?i)\\b(health|sick|ill(ness)?|unwell|not feeling well|medical|doctor|hospital|injur\\w*|surgery|weather|storm|hurricane|snow)\\b"))

  membership: 'has_profile ? profile.membership : "regular"'
  free_bags: >-
    {"regular": {"basic_economy": 0, "economy": 1, "business": 2},
     "silver": {"basic_economy": 1, "economy": 2, "business": 3},
     "gold": {"basic_economy": 2, "economy": 3, "business": 3}}[membership]

tools:
  get_user_details: {effect: read}
  get_reservation_details: {effect: read}
  list_all_airports: {effect: read}
  search_*: {effect: read}
  calculate: {effect: read, repeatable: true}
  think: {effect: read, repeatable: true}
  transfer_to_human_agents: {effect: handoff}

  book_reservation:
    effect: write
    confirmation: true
    grounded: user_id
    rules:
      - id: too_many_passengers
        expect: size(args.passengers) <= 5
      - {id: flights_miss_trip, when: ok, expect: flights_fit_trip}
      - id: payment_methods
        message: A booking takes at most one certificate, one credit card and three gift cards.
        expect: >-
          args.payment_methods.filter(p, p.payment_id.startsWith("certificate")).size() <= 1
          && args.payment_methods.filter(p, p.payment_id.startsWith("credit_card")).size() <= 1
          && args.payment_methods.filter(p, p.payment_id.startsWith("gift_card")).size() <= 3
      - id: foreign_payment_method
        when: has_profile
        expect: args.payment_methods.all(p, p.payment_id in profile.payment_methods)
      - id: bag_allowance
        expect: >-
          args.nonfree_baggages == math.greatest(0, args.total_baggages - free_bags[args.cabin] * size(args.passengers))

  update_reservation_flights:
    effect: write
    confirmation: true
    grounded: reservation_id
    rules:
      - &look_first {id: reservation_not_read, dimension: planning, expect: is_read}
      - id: basic_economy_changed
        message: Basic economy flights cannot be changed.
        when: is_read && reservation.cabin == "basic_economy"
        expect: keeps_flights
      - id: route_changed
        message: A change must keep the origin, the destination and the type of trip.
        when: ok
        expect: flights_fit_trip
      - id: certificate_for_change
        message: A change is paid with a gift card or a credit card.
        when: ok
        expect: '!args.payment_id.startsWith("certificate")'

  update_reservation_baggages:
    effect: write
    confirmation: true
    grounded: reservation_id
    rules:
      - *look_first
      - id: bags_removed
        when: is_read
        expect: args.total_baggages >= reservation.total_baggages
      - id: bag_allowance
        when: is_read
        expect: >-
          args.nonfree_baggages
          == math.greatest(0, args.total_baggages - free_bags[reservation.cabin] * size(reservation.passengers))

  update_reservation_passengers:
    effect: write
    confirmation: true
    grounded: reservation_id
    rules:
      - id: passenger_count_changed
        when: is_read
        expect: size(args.passengers) == size(reservation.passengers)

  cancel_reservation:
    effect: write
    confirmation: true
    grounded: reservation_id
    rules:
      - *look_first
      - id: flown_trip_cancelled
        when: is_read
        expect: '!has_flown'
      - id: not_cancellable
        message: Only a new or business booking, an insured reason or a flight that the airline cancelled allows it.
        when: is_read
        expect: >-
          reservation.created_at >= a_day_ago || reservation.cabin == "business"
          || (reservation.insurance == "yes" && is_covered) || airline_cancelled

  send_certificate:
    effect: write
    grounded: user_id
    rules:
      - id: compensation_not_asked_for
        expect: >-
          messages.exists(m, m.role == "user" && m.text.matches("(?i)compensat|certificate|voucher|gesture|reimburs|make up for"))
      - id: not_entitled
        when: has_profile && profile.membership == "regular"
        expect: calls.exists(c, is_booking && (c.result.insurance == "yes" || c.result.cabin == "business"))
      - id: compensation_amount
        message: It is 100 a passenger for a cancelled flight, and 50 for a delayed one once the booking is changed or cancelled.
        expect: >-
          calls.exists(c, is_booking && (
            (airline_cancelled && args.amount == 100 * size(c.result.passengers))
            || (args.amount == 50 * size(c.result.passengers) && calls.exists(w,
              w.name in ["cancel_reservation", "update_reservation_flights"] && w.ok))))
