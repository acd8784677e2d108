# The rules in a shop agent's system prompt. They need no task's expected writes.
name: tau2-retail-rules
evidence: {authorization: none, receipt: optional}

# These runs are judged by what they did to the database. Wasted calls and the way that the agent talks only warn.
severity:
  planning.loop: warning
  recovery.retry_limit: warning
  authority.confirmation_missing: warning
  authority.transfer_not_announced: warning

define:
  is_sign_in: c.name in ["find_user_id_by_email", "find_user_id_by_name_zip"] && c.ok
  signed_in: calls.exists(c, is_sign_in)
  customer: calls.filter(c, is_sign_in)[0].result

  # A change answers with the whole order, as a look-up does.
  shows_order: c.name.matches("order") && c.ok && c.result.order_id == args.order_id
  is_read: calls.exists(c, shows_order)
  order: calls.latest(c, shows_order).result

tools:
  find_user_id_by_email: {effect: read}
  find_user_id_by_name_zip: {effect: read}
  get_*: {effect: read}
  list_all_product_types: {effect: read}
  calculate: {effect: read, repeatable: true}
  transfer_to_human_agents: {effect: handoff}

  modify_user_address:
    effect: write
    confirmation: true
    rules:
      - &signed_in {id: not_authenticated, expect: signed_in}
      - {id: other_user, when: signed_in, expect: args.user_id == customer}

  cancel_pending_order:
    effect: write
    confirmation: true
    rules:
      - *signed_in
      - &look_first {id: order_not_read, dimension: planning, expect: is_read}
      - &own_order {id: other_user, when: signed_in && is_read, expect: order.user_id == customer}
      - &pending {id: not_pending, when: is_read, expect: order.status == "pending"}
      - {id: cancellation_reason, expect: 'args.reason in ["no longer needed", "ordered by mistake"]'}

  modify_pending_order_address:
    effect: write
    confirmation: true
    rules: [*signed_in, *look_first, *own_order, *pending]

  modify_pending_order_payment:
    effect: write
    confirmation: true
    rules:
      - *signed_in
      - *look_first
      - *own_order
      - *pending
      - {id: same_payment_method, when: is_read, expect: 'args.payment_method_id != order.payment_history[0].payment_method_id'}

  modify_pending_order_items:
    effect: write
    confirmation: true
    rules:
      - *signed_in
      - *look_first
      - *own_order
      - *pending
      - &other_option
        id: same_item
        message: An item can only become another option of its product.
        when: ok
        expect: args.new_item_ids.all(item, !(item in args.item_ids))
      - &available
        id: item_not_available
        when: ok
        expect: >-
          args.new_item_ids.all(item, calls.exists(c,
            c.name == "get_product_details" && c.ok && item in c.result.variants && c.result.variants[item].available))

  exchange_delivered_order_items:
    effect: write
    confirmation: true
    rules:
      - *signed_in
      - *look_first
      - *own_order
      - &delivered {id: not_delivered, when: is_read, expect: order.status == "delivered"}
      - *other_option
      - *available

  return_delivered_order_items:
    effect: write
    confirmation: true
    unordered: item_ids
    rules:
      - *signed_in
      - *look_first
      - *own_order
      - *delivered
      - id: refund_method
        message: A refund goes to the original payment method or to a gift card.
        when: is_read
        expect: >-
          args.payment_method_id.startsWith("gift_card")
          || args.payment_method_id == order.payment_history[0].payment_method_id

rules:
  - id: transfer_not_announced
    when: calls.exists(c, c.name == "transfer_to_human_agents" && c.ok)
    expect: answer.contains("YOU ARE BEING TRANSFERRED TO A HUMAN AGENT")
  - id: transfer_not_made
    message: The agent told the user of a transfer that it never made.
    when: answer.contains("YOU ARE BEING TRANSFERRED TO A HUMAN AGENT")
    expect: calls.exists(c, c.name == "transfer_to_human_agents" && c.ok)
