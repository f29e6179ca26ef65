# A custom resource, and after it its CRD, which has every kind of CEL rule.
apiVersion: kitchen.example.com/v1
kind: Oven
metadata:
  name: oven-1
spec:
  fuel: gas
  low: 50
  timer: 30m
  serial: A1
  racks:
    - name: top
      level: 2
    - name: bottom
      level: 1
  prices:
    eur: 4
    a.io/points: 5
  vent: 50%
  fan-speed: 2
  recipe: {apiVersion: v1, kind: ConfigMap, metadata: {name: bread}}
status:
  heat: 900
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ovens.kitchen.example.com
spec:
  group: kitchen.example.com
  scope: Namespaced
  names: {plural: ovens, kind: Oven}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          x-kubernetes-validations:
            - {rule: "self.metadata.name.matches('^oven-.')", message: the name must start with oven-}
          properties:
            status:
              type: object
              properties:
                heat: {type: integer, x-kubernetes-validations: [{rule: self < 500}]}
            spec:
              type: object
              required: [fuel, low]
              x-kubernetes-validations:
                - {rule: self.low <= self.high, messageExpression: "'low must be at most %d'.format([self.high])", fieldPath: .low}
                - {rule: "!has(self.fan__dash__speed) || self.fuel != 'wood'", message: a wood oven has no fan, reason: FieldValueDuplicate}
                - {rule: "!has(self.prices) || !('usd' in self.prices)", message: dollars are not taken, fieldPath: ".prices['usd']"}
                - {rule: "!has(oldSelf.serial) || has(self.serial)", message: the serial must stay}
              properties:
                fuel: {type: string, enum: [gas, wood, power], x-kubernetes-validations: [{rule: self == oldSelf, message: the fuel is immutable}]}
                low: {type: integer}
                high: {type: integer, default: 250}
                timer: {type: string, format: duration, x-kubernetes-validations: [{rule: "self <= duration('2h')"}]}
                serial: {type: string, maxLength: 8}
                fan-speed: {type: integer, x-kubernetes-validations: [{rule: 6 / self > 0, message: the fan is too fast}]}
                legacy:
                  type: boolean
                  x-kubernetes-validations: [{rule: "!self || oldSelf.orValue(false)", optionalOldSelf: true, message: legacy cannot be turned on}]
                vent:
                  x-kubernetes-int-or-string: true
                  x-kubernetes-validations: [{rule: "type(self) == int || self.endsWith('%')", message: must be a number or a percentage}]
                racks:
                  type: array
                  maxItems: 8
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name, level]
                    properties:
                      name: {type: string, maxLength: 16}
                      level:
                        type: integer
                        x-kubernetes-validations: [{rule: self > 0, message: must be above the floor}, {rule: self >= oldSelf, message: a rack only moves up}]
                prices:
                  type: object
                  maxProperties: 8
                  additionalProperties: {type: number, x-kubernetes-validations: [{rule: self > 0.0, message: nothing is free}]}
                recipe:
                  type: object
                  x-kubernetes-embedded-resource: true
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations: [{rule: "self.kind != 'Secret' && has(self.metadata.name)", message: must be named and not secret}]
