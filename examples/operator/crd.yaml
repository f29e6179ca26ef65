apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: passwords.secrets.example.com
spec:
  group: secrets.example.com
  scope: Namespaced
  names: {plural: passwords, kind: Password}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                key: {type: string, pattern: "^[-._a-zA-Z0-9]+$", description: The key within the Secret. The default is "password".}
            status:
              type: object
              properties:
                secretName: {type: string}
                observedGeneration: {type: integer}
