# A custom resource, and after it its CRD, which uses every kind of constraint.
apiVersion: pantry.example.com/v1
kind: Jar
metadata:
  name: honey
  labels: {shelf: top}
spec:
  size: 3
  weight: 1.5
  big: 12
  color: amber
  code: ABC
  sealed: "2026-01-02T03:04:05Z"
  keeps: 90m
  port: http
  note: null
  tags: [sweet, local]
  lids: [{name: tin, tight: true}, {name: cork}]
  prices: {eur: 4}
  extra: {anything: [1, 2], known: 1}
  blank: {}
  source: {farm: hill}
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: label}, data: {a: b}}
status:
  level: 1
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jars.pantry.example.com
spec:
  group: pantry.example.com
  scope: Namespaced
  names: {plural: jars, kind: Jar}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            status:
              type: object
              required: [level]
              properties:
                level: {type: integer, minimum: 0}
            spec:
              type: object
              required: [size, color]
              properties:
                size: {type: integer, format: int32, minimum: 1}
                weight: {type: number, maximum: 10, exclusiveMaximum: true}
                big: {type: integer, format: int64, multipleOf: 2}
                color: {type: string, enum: [amber, clear], default: clear}
                code: {type: string, pattern: "^[A-Z]+$", maxLength: 3}
                sealed: {type: string, format: date-time}
                keeps: {type: string, format: duration}
                port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
                note: {type: string, nullable: true}
                tags: {type: array, minItems: 1, x-kubernetes-list-type: set, items: {type: string}}
                lids:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items: {type: object, required: [name], properties: {name: {type: string}, tight: {type: boolean}}}
                prices: {type: object, maxProperties: 1, additionalProperties: {type: integer}}
                extra: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {known: {type: integer}}}
                blank: {type: object}
                source:
                  type: object
                  oneOf: [{required: [farm]}, {required: [shop]}]
                  properties: {farm: {type: string}, shop: {type: string}}
                template: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
