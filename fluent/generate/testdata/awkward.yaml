# CRDs with every clash of names, and every shape of value, that the generator has a rule for.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: foos.awkward.example.com}
spec:
  group: awkward.example.com
  scope: Namespaced
  names: {kind: Foo, plural: foos}
  versions:
    - {name: v0, served: false, storage: false}
    - name: v1
      served: true
      storage: true
      subresources: {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}
      schema:
        openAPIV3Schema:
          type: object
          description: "Ends */ a comment.\n+build ignore\n\ngo:generate touch x\n//go:build ignore\r\nfunc init() { panic(1) }\0\uFEFF\u202e\u2028var x = 1\n\n  - a list\n\tcode ``quoted''\n\n[a link]: https://example.com\n\nHeading\n\nend"
          properties:
            name: {type: string}
            size: {type: integer}
            objectKind: {type: string}
            deepCopyObject: {type: boolean}
            list: {type: object, properties: {a: {type: string}}}
            metadata: {type: object, properties: {name: {type: string, maxLength: 10}}}
            spec:
              type: object
              required: [count]
              properties:
                count: {type: integer, format: int32, description: "+build x\n+kubebuilder:skip\n   //go:embed x\n// +build y", default: 0}
                aB: {type: string}
                a_b: {type: integer}
                a-b: {type: boolean}
                AB: {type: number}
                getAB: {type: string}
                deepCopy: {type: string}
                otherFields: {type: string}
                type: {type: string}
                3d: {type: string}
                名前: {type: string}
                $ref: {type: string}
                with space: {type: string}
                "-": {type: string}
                "": {type: string}
                "a,omitempty": {type: string}
                "`\"}; var _ = 1 //\\": {type: object, properties: {a: {type: string}}}
                tlsConfig: {type: object, properties: {a: {type: string}}}
                tls: {type: object, properties: {config: {type: object, properties: {b: {type: integer}}}}}
                operator: {type: string, enum: ["", "=", "!=", "=~", replace, Replace, Replace, "\"; panic(1) //", "-1", "1", "a\nb"]}
                operatorEqual: {type: object}
                code: {type: integer, enum: [-1, 301]}
                time: {type: string, format: date-time}
                bytes: {type: string, format: byte}
                port: {x-kubernetes-int-or-string: true}
                limits: {type: object, additionalProperties: {x-kubernetes-int-or-string: true, pattern: "^[0-9.]+(([KMGTPE]i)|[numkMGTPE])?$"}}
                maybe: {type: string, nullable: true}
                maybeList: {type: array, nullable: true, items: {type: integer, nullable: true}}
                maybeStructs: {type: object, additionalProperties: {type: object, nullable: true, properties: {a: {type: string}}}}
                grid: {type: array, items: {type: array, items: {type: object, properties: {x: {type: number}}}}}
                deep: {type: object, additionalProperties: {type: object, additionalProperties: {type: array, items: {type: string, format: byte}}}}
                anything: {x-kubernetes-preserve-unknown-fields: true}
                anyValues: {type: object, additionalProperties: true}
                open: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {known: {type: string}}}
                openItems: {type: array, x-kubernetes-preserve-unknown-fields: true, items: {type: object, properties: {known: {type: string}}}}
                template: {type: object, x-kubernetes-embedded-resource: true, properties: {spec: {type: object, properties: {a: {type: string}}}}}
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer}
---
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata: {name: foolists.awkward.example.com}
spec: {group: awkward.example.com, version: v1, scope: Cluster, names: {kind: FooList, plural: foosstatus}}
---
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata: {name: a.b.awkward.example.com}
spec:
  group: awkward.example.com
  version: v1
  names: {kind: add-to-scheme, plural: a.b, listKind: Crowd}
  validation: {openAPIV3Schema: {properties: {spec: {properties: {size: {type: integer}}}}}}
---
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata: {name: hostile}
spec: {group: "../../outside\"\n", version: ../main, names: {kind: "../X_test", plural: "x\") //"}}
---
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata: {name: clients.aux.example.com}
spec: {group: aux.example.com, version: internal, names: {kind: Client, plural: clients}}
