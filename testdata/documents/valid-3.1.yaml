# All of this is valid, so Check must have nothing to say.
openapi: 3.1.0
info: {title: t, version: '1', license: {name: ''}}
externalDocs: {url: ''}
servers:
- url: https://{host}{suffix}/v1
  variables: {host: {default: example.com}, suffix: {default: ''}, unused: {default: x}}
- url: ''
paths:
  /boxes:
    get:
      operationId: list
      parameters:
      - {name: filter, in: query, style: deepObject, explode: false, schema: {type: object}}
      - name: label
        in: query
        schema: {type: [string, 'null']}
        examples:
          nothing: {value: null}
          told: {summary: Only a summary}
          shared: {$ref: '#/components/examples/Empty'}
components:
  examples:
    Empty: {summary: Nothing here either}
  schemas:
    ByAnchor: {$ref: '#lid'}
    ById: {$ref: 'https://example.com/schemas/box'}
    IntoId: {$ref: 'https://example.com/schemas/box#/$defs/size'}
    ByAnchorInId: {$ref: 'https://example.com/schemas/box#size'}
    Lid: {$anchor: lid, type: string}
    Box:
      $id: https://example.com/schemas/box
      $defs:
        size: {$anchor: size, type: integer}
      properties:
        width: {$ref: '#/$defs/size'}
        height: {$ref: '#size'}
        handle: {$ref: handle}
    Handle: {$id: 'https://example.com/schemas/handle', type: boolean}
    Counts: {type: string, minLength: 1e1, maxLength: 1e30}
    BothWays: {type: string, readOnly: true, writeOnly: true}
