openapi: 3.0.0
paths:
  /a:
    get: {operationId: whole, responses: {200: {description: OK}}}
  /b:
    get: {operationId: "hal