apiVersion: v1
kind: ServiceAccount
metadata: {name: shop-operator, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: shop-operator}
rules:
  - apiGroups: [operands.example.com]
    resources: [shops]
    verbs: [get, list, watch]
  - apiGroups: [operands.example.com]
    resources: [shops/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps, serviceaccounts, services]
    verbs: &manage [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: *manage
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: *manage
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: *manage
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: shop-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shop-operator}
subjects:
  - {kind: ServiceAccount, name: shop-operator, namespace: default}
