# A CRD with every keyword that controller-gen has a marker for, in every place where it can read one.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: routes.markers.example.com}
spec:
  group: markers.example.com
  scope: Namespaced
  names: {kind: Route, plural: routes}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [metadata, spec]
          x-kubernetes-validations: [{rule: "self.metadata.name != ''"}]
          properties:
            metadata: {type: object}
            spec:
              type: object
              description: "+kubebuilder:validation:MaxProperties=0"
              required: [host, rules]
              x-kubernetes-validations:
                - rule: "self.host != '' &&\n  !self.host.contains(\"`\")\n"
                  message: 'a "host", with {braces}; and \ */'
                  reason: FieldValueForbidden
                  fieldPath: .host
                - {rule: "!oldSelf.hasValue() || true", optionalOldSelf: true, messageExpression: "'no ' + self.host"}
              properties:
                host: {type: string, format: hostname, minLength: 1, maxLength: 253, pattern: '^(\*\.)?[a-z,;{}"]+$'}
                quoted: {type: string, pattern: "^`\n\uFEFF ''$", default: "`\n\uFEFF ''"}
                method: {type: string, enum: [GET, "", "1", "true", "a,b;c}", "\"\n"], maxLength: 9, default: GET}
                port: {type: integer, format: int32, minimum: -1, maximum: 65536, exclusiveMaximum: true, multipleOf: 2}
                large: {type: integer, format: int64, default: 9007199254740993}
                code: {type: integer, enum: [-1, 301], default: -1}
                ratio: {type: number, format: double, minimum: 0.5, exclusiveMinimum: true, enum: [1, 1.5], default: 1.5}
                enabled: {type: boolean, nullable: true, default: false}
                since: {type: string, format: date-time, maxLength: 30}
                key: {type: string, format: byte, maxLength: 64}
                target: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}], pattern: "^[0-9]+%$", default: 80}
                memory: {x-kubernetes-int-or-string: true, pattern: "^[0-9.]+(([KMGTPE]i)|[numkMGTPE])?$"}
                anything: {x-kubernetes-preserve-unknown-fields: true, default: [1, {a: []}]}
                template: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                aliases:
                  type: array
                  maxItems: 4
                  default: []
                  x-kubernetes-list-type: set
                  items: {type: string, maxLength: 9, x-kubernetes-validations: [{rule: "self != ''"}]}
                weights: {type: array, items: {type: integer, minimum: 0}}
                grid: {type: array, items: {type: array, minItems: 2, items: {type: string, pattern: ^a}}}
                labels:
                  type: object
                  maxProperties: 8
                  x-kubernetes-map-type: atomic
                  additionalProperties: {type: string, maxLength: 63, x-kubernetes-validations: [{rule: "self != 'a'"}]}
                rules:
                  type: array
                  minItems: 1
                  default: [{name: a, path-prefix: /}]
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name, path-prefix]
                  items:
                    type: object
                    minProperties: 1
                    required: [name]
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name: {type: string}
                      path-prefix: {type: string, default: /}
                      backend: {type: object, maxProperties: 1, default: {}, x-kubernetes-map-type: atomic, properties: {name: {type: string}}}
