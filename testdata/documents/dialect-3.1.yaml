openapi: 3.1.0
paths:
  /a: {$ref: "#/components/pathItems/A"}
components:
  pathItems:
    A:
      get: {operationId: a}
  schemas:
    Box:
      type: [object, "null"]
      properties:
        size: {type: [integer, string], exclusiveMinimum: 0}
        kind: {const: box}
        never: false
        pair: {type: array, prefixItems: [{type: string}]}
