# All of this is valid, so Check must have nothing to say.
openapi: 3.2.0
$self: https://example.com/api
info: {title: t, version: '1'}
servers: [{url: /, name: main}]
tags: [{name: boxes, summary: Boxes, kind: nav}, {name: lids, parent: boxes}]
paths:
  /boxes/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    get:
      operationId: watch
      parameters:
      - {name: session, in: cookie, style: cookie, schema: {type: string}}
      - {name: all, in: querystring, content: {application/x-www-form-urlencoded: {schema: {type: object}}}}
      responses:
        '200':
          summary: Events
          content:
            application/jsonl: {$ref: '#/components/mediaTypes/Boxes'}
    query: {operationId: search}
    additionalOperations:
      COPY: {operationId: copy}
components:
  mediaTypes:
    Boxes:
      itemSchema: {$ref: 'https://example.com/api#/components/schemas/Box'}
      examples: {one: {dataValue: [{}], serializedValue: '{}'}}
  schemas:
    Box: {type: object, xml: {nodeType: element}}
  securitySchemes:
    device:
      type: oauth2
      deprecated: true
      oauth2MetadataUrl: https://example.com/oauth
      flows: {deviceAuthorization: {deviceAuthorizationUrl: /device, tokenUrl: /token, scopes: {}}}
