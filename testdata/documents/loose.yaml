swagger: 2.0
info: {title: Loose, version: 1.0}
x-ok: &ok
  200: {description: OK}
x-base: &base
  operationId: overridden
  responses: *ok
paths:
  /a:
    get:
      <<: *base
      operationId: a
