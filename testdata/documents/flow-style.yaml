{swagger: '2.0', # a comment of YAML's
 paths: {/a: {get: {operationId: a, responses: {200: {description: 'see http://example.com/#a', schema: {$ref: '#/definitions/X'}}}}}},
 definitions: {X: {type: object, properties: {next: {$ref: '#/definitions/X'}}},},
}
