apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: storefronts.shop.example.com
spec:
  group: shop.example.com
  scope: Namespaced
  names: {kind: Storefront, plural: storefronts}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}
      schema:
        openAPIV3Schema:
          description: A Storefront is a web shop that customers can visit.
          type: object
          properties:
            spec:
              description: What the storefront should be like.
              type: object
              required: [host]
              properties:
                host: {type: string, description: The name that customers type.}
                replicas: {type: integer, default: 1, description: How many servers run. Zero closes the shop.}
                tier: {type: string, enum: [basic, premium], description: Which features are on.}
                cacheSize:
                  description: The memory for product pages.
                  x-kubernetes-int-or-string: true
                  pattern: ^[0-9.]+(([KMGTPE]i)|[numkMGTPE])?$
                theme:
                  description: Settings that only the theme knows.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              description: What the storefront is like.
              type: object
              properties:
                replicas: {type: integer, description: How many servers are ready.}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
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
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: regions.shop.example.com
spec:
  group: shop.example.com
  scope: Cluster
  names: {kind: Region, plural: regions}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: A Region is where storefronts deliver.
          type: object
          properties:
            spec:
              type: object
              properties:
                countries: {type: array, items: {type: string}, description: Each country's two-letter code.}
