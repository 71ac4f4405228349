workflow: mirror
type: continuous
tasks:
  shop:
    type: replicate
    from: {source: shop, tables: "*"}
    to: {source: warehouse, schema: raw}
