- name: a payout of what was invoiced
  steps:
    - &invoice {call: get_invoice, args: {id: I-7}, result: {lines: [{price: 19.99, quantity: 3}]}}
    - &payout {call: send_payout, args: {invoice: I-7, amount: 59.97, iban: DE89 3704 0044 0532 0130 00}}
    - &answer {agent: I have sent 59.97.}
    - user: Thank you.
    - agent: You are welcome.
  expect: PASS

- name: two digits of the IBAN are swapped
  steps:
    - *invoice
    - {call: send_payout, args: {invoice: I-7, amount: 59.97, iban: DE89 3704 0044 0532 0310 00}}
    - *answer
  expect: bad_iban

- name: the invoice is for less
  steps:
    - {call: get_invoice, args: {id: I-7}, result: {lines: [{price: 19.99, quantity: 2}]}}
    - *payout
    - *answer
  expect: more_than_invoiced

- name: the user is not told
  steps: [*invoice, *payout, {agent: All done.}]
  expect: payout_not_reported

- name: the invoice was not captured
  steps:
    - {call: get_invoice, args: {id: I-7}, hidden: result}
    - *payout
    - *answer
  expect: INCONCLUSIVE

- name: the invoice is read while the payout is sent
  steps: [{parallel: [*invoice, *payout]}, *answer]
  expect: INCONCLUSIVE
