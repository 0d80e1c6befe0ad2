# Run these with `rowgate test signups`.
only adults with a real start date join:
  given:
    - &leila {name: Leila Farouk, email: leila@example.com, age: 18, fee: 45.5, starts_on: 1 Sep 2026}
    - {<<: *leila, age: 17}
    - {<<: *leila, starts_on: 2026-09-31}
  expect:
    - {email: leila@example.com, starts_on: 2026-09-01}
  rejects: {2: age, 3: starts_on}
