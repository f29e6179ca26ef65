apiVersion: v1
kind: ServiceAccount
metadata: {name: password-operator, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: password-operator}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [passwords.secrets.example.com]
    verbs: [get, patch]
  - apiGroups: [secrets.example.com]
    resources: [passwords]
    verbs: [get, list, watch]
  - apiGroups: [secrets.example.com]
    resources: [passwords/status]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: password-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: password-operator}
subjects:
  - {kind: ServiceAccount, name: password-operator, namespace: default}
