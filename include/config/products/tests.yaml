# Run these with `rowgate test products`.
codes keep their zeros, and no stock is 0:
  given:
    - {SKU: 00520, Product: Cake tin, Price: 12.755, In stock: ""}
  expect:
    - {sku: "00520", name: Cake tin, price: 12.76, stock: 0}

a price must be a number, and a code comes once:
  given:
    - {SKU: 00413, Product: Teapot, Price: 24.00, In stock: 35}
    - {SKU: 00521, Product: Crêpe pan, Price: on request, In stock: 14}
    - {SKU: 00413, Product: Teapot lid, Price: 4.10, In stock: 8}
  expect:
    - {name: Teapot}
  rejects: {2: price, 3: sku}
