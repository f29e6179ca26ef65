# A set as release c815d8c stored it on Kubernetes 1.34, read with kubectl get --show-managed-fields. Never edit it.
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    kubefluent/member: 6Yknk39pFEZLc1_9bm1cIg
  creationTimestamp: "2026-12-29T16:53:01Z"
  labels:
    applyset.kubernetes.io/part-of: applyset-iQ6kS4Hh6GLCESXjw6DpuqedKd4CAfk6Q3vgXS42EZc-v1
    kubernetes.io/metadata.name: recorded
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:kubefluent/member: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
    manager: an-earlier-name
    operation: Apply
    time: "2026-12-29T16:53:01Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/metadata.name: {}
    manager: an-earlier-name
    operation: Update
    time: "2026-12-29T16:53:01Z"
  name: recorded
  resourceVersion: "202"
  uid: c7f928b9-51b0-4e7a-92a9-d8b4e033ff58
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    kubefluent/member: _0iFkr6p_s2b1Ai-6jnqvg
  creationTimestamp: "2026-12-29T16:53:01Z"
  labels:
    applyset.kubernetes.io/part-of: applyset-iQ6kS4Hh6GLCESXjw6DpuqedKd4CAfk6Q3vgXS42EZc-v1
    kubernetes.io/metadata.name: recorded-too
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:kubefluent/member: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
    manager: an-earlier-name
    operation: Apply
    time: "2026-12-29T16:53:01Z"
  name: recorded-too
  resourceVersion: "201"
  uid: ae611add-5434-45d4-91da-ace0e2f8e27a
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
---
apiVersion: v1
kind: ConfigMap
metadata:
  annotations:
    applyset.kubernetes.io/additional-namespaces: recorded-too
    applyset.kubernetes.io/contains-group-kinds: ClusterRole.rbac.authorization.k8s.io,ConfigMap,Namespace,Secret
    applyset.kubernetes.io/tooling: kubefluent/v1
    kubefluent/revision: "2"
  creationTimestamp: "2026-12-29T16:53:01Z"
  labels:
    applyset.kubernetes.io/id: applyset-iQ6kS4Hh6GLCESXjw6DpuqedKd4CAfk6Q3vgXS42EZc-v1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:applyset.kubernetes.io/additional-namespaces: {}
          f:applyset.kubernetes.io/contains-group-kinds: {}
          f:applyset.kubernetes.io/tooling: {}
          f:kubefluent/revision: {}
        f:labels:
          .: {}
          f:applyset.kubernetes.io/id: {}
    manager: kubefluent-applyset
    operation: Update
    time: "2026-12-29T16:53:01Z"
  name: set
  namespace: recorded
  resourceVersion: "207"
  uid: 76ebdf1d-6d9a-4233-a86f-c78122bf91e8
---
apiVersion: v1
data:
  a: "1"
  b: "2"
kind: ConfigMap
metadata:
  annotations:
    kubefluent/member: FM2MkHJhpOAQevth0DGIzQ
  creationTimestamp: "2026-12-29T16:53:01Z"
  labels:
    applyset.kubernetes.io/part-of: applyset-iQ6kS4Hh6GLCESXjw6DpuqedKd4CAfk6Q3vgXS42EZc-v1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:a: {}
        f:b: {}
      f:metadata:
        f:annotations:
          f:kubefluent/member: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
    manager: an-earlier-name
    operation: Apply
    time: "2026-12-29T16:53:01Z"
  name: stays
  namespace: recorded
  resourceVersion: "204"
  uid: 5c8ac4e5-2cbb-41ee-9f57-6537b35d73b6
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    kubefluent/member: q8OpBnClWTmSprlZ7IHo8A
  creationTimestamp: "2026-12-29T16:53:01Z"
  labels:
    applyset.kubernetes.io/part-of: applyset-iQ6kS4Hh6GLCESXjw6DpuqedKd4CAfk6Q3vgXS42EZc-v1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:kubefluent/member: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
    manager: an-earlier-name
    operation: Apply
    time: "2026-12-29T16:53:01Z"
  name: leaves
  namespace: recorded-too
  resourceVersion: "206"
  uid: c9ad8067-eea5-48d8-aa67-bf0575a2a106
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    kubefluent/keep: "true"
    kubefluent/member: xQfS_kZCUY92N2hUuGXPqg
  creationTimestamp: "2026-12-29T16:53:01Z"
  labels:
    applyset.kubernetes.io/part-of: applyset-iQ6kS4Hh6GLCESXjw6DpuqedKd4CAfk6Q3vgXS42EZc-v1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:kubefluent/keep: {}
          f:kubefluent/member: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
    manager: an-earlier-name
    operation: Apply
    time: "2026-12-29T16:53:01Z"
  name: kept
  namespace: recorded
  resourceVersion: "205"
  uid: 6c2f1b4f-c5c3-4e84-8c35-0d3ff9ffaece
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    kubefluent/member: UoYqx13HZVxmnBRUR2AxoQ
  creationTimestamp: "2026-12-29T16:53:01Z"
  labels:
    applyset.kubernetes.io/part-of: applyset-iQ6kS4Hh6GLCESXjw6DpuqedKd4CAfk6Q3vgXS42EZc-v1
  managedFields:
  - apiVersion: rbac.authorization.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:kubefluent/member: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
    manager: an-earlier-name
    operation: Apply
    time: "2026-12-29T16:53:01Z"
  name: recorded
  resourceVersion: "203"
  uid: 6191ee6b-3d21-4a3c-a535-52ce29a56de9
rules: null
