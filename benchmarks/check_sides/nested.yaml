# Orders as an application would log them, with objects and arrays.
name: orders
owners: {gatekeeper: benchmarks}
on_failure: fail_without_loading
columns:
  order_id: {type: long, primary_key: true}
  created_at: {type: timestamp, required: true}
  customer.id: {type: long, required: true}
  customer.address.country: {required: true, max_length: 2}
  items[].sku: {type: string, required: true, max_length: 10}
  items[].quantity: {type: int, min: 1}
  items[].price: {type: double, min: 0, max: 10000}
  tags[]: {max_length: 20}
