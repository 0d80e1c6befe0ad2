# Run these with `rowgate test customers`. They need no database.
a customer is renamed and tidied:
  given:
    - &tomasz
      id: 102
      first_name: Tomasz
      last_name: Wrona
      email_address: T.Wrona@Example.org
      country_code: pl
      signup_date: 2026-01-19 17:40:00
  expect:
    - {customer_id: 102, full_name: Tomasz Wrona, email: t.wrona@example.org, region: PL}

bad customers stay out:
  given:
    - {<<: *tomasz, email_address: tomasz at example.org}
    - {<<: *tomasz, last_name: null}
    - {<<: *tomasz, country_code: POL}
  rejects: {1: email, 2: lastName, 3: country}
