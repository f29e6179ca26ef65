# All of this is valid, so Check must have nothing to say.
swagger: '2.0'
info: {title: t, version: '1'}
paths:
  /logs:
    get:
      operationId: download
      responses:
        '200': {description: The log, schema: {type: file}}
securityDefinitions:
  oauth: {type: oauth2, flow: implicit, authorizationUrl: /authorize, scopes: {read: Reads, x-audit: {by: team}}}
