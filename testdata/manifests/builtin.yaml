# Sound objects that use many built-in types. The tests damage them one field at a time.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {app: web}
  annotations: {example.com/note: hello}
  creationTimestamp: null
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 1}
  template:
    metadata:
      labels: {app: web}
    spec:
      securityContext:
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
        sysctls: [{name: net.core.somaxconn, value: "1024"}]
      hostAliases: [{ip: 127.0.0.1, hostnames: [local]}]
      tolerations: [{key: spot, operator: Exists, effect: NoSchedule}]
      readinessGates: [{conditionType: example.com/ready}]
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: In, values: [ssd]}]}]
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 1, preference: {matchExpressions: [{key: zone, operator: Exists}]}}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 5, podAffinityTerm: {topologyKey: zone}}
      containers:
        - name: web
          image: example.com/web:1
          imagePullPolicy: Always
          ports: [{name: http, containerPort: 8080}]
          env:
            - {name: MODE, value: fast}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: KEY, valueFrom: {secretKeyRef: {name: web, key: key}}}
          resources:
            requests: {cpu: 0.25, memory: 64Mi}
            limits: {cpu: 3}
          resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
          livenessProbe:
            httpGet: {port: http, httpHeaders: [{name: X-Probe, value: live}]}
          readinessProbe:
            tcpSocket: {port: 8080}
          startupProbe:
            grpc: {port: 9090}
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          volumeMounts: [{name: settings, mountPath: /etc/web}]
      volumes:
        - name: settings
          configMap: {name: web, defaultMode: 0644, items: [{key: mode, path: mode}]}
        - name: token
          projected: {sources: [{serviceAccountToken: {path: token}}]}
        - name: disk
          iscsi: {targetPortal: "127.0.0.1:3260", iqn: "iqn.2001-04.com.example:disk", lun: 1}
        - name: scratch
          ephemeral:
            volumeClaimTemplate:
              metadata: {labels: {app: web}}
              spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
status:
  conditions: [{type: Available, status: "True"}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web, labels: null}
data: {mode: fast}
binaryData: {logo: aGk=}
---
apiVersion: v1
kind: Secret
metadata:
  generateName: web-
  finalizers: [example.com/keep]
  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: web, uid: 1c2d}]
data: {key: aGk=}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report}
spec:
  schedule: "0 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      podFailurePolicy:
        rules:
          - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
          - {action: FailJob, onExitCodes: {operator: In, values: [42]}}
      template:
        spec:
          restartPolicy: Never
          containers: [{name: report, image: example.com/report:1}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  rules:
    - host: web.example.com
      http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec:
  podSelector: {}
  ingress: [{from: [{ipBlock: {cidr: 192.0.2.0/24}}], ports: [{port: 80}]}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]
  behavior: {scaleUp: {policies: [{type: Pods, value: 1, periodSeconds: 60}]}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBindingList
items:
  - metadata: {name: "web:reader"}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
    subjects: [{kind: ServiceAccount, name: web}]
---
apiVersion: v1
kind: List
items:
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 50%}}
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: web}, value: 10}
  - {apiVersion: v1, kind: LimitRange, metadata: {name: web}, spec: {limits: [{type: Container, max: {cpu: "8"}}]}}
  - {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: web}, addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}]}
  - {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disk.example.com}, spec: {tokenRequests: [{audience: disk}]}}
  - {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: web}, spec: {renewTime: "2026-01-02T03:04:05.000000Z"}}
