package skew

const (
	ingressChange  = "v1 also needs pathType on each path, service.name and service.port in place of serviceName and servicePort, and defaultBackend in place of backend"
	workloadChange = "apps/v1 also needs spec.selector"
	crdChange      = "v1 also needs spec.versions, each with a structural schema"
	webhookChange  = "v1 also needs sideEffects and admissionReviewVersions on each webhook"
	targetChange   = "v2 also moves each metric's target into a target field"
	flowControl    = "FlowSchema PriorityLevelConfiguration"
	deviceKinds    = "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice"
)

// table follows the Kubernetes deprecation guide and the lifecycle markers in k8s.io/api. It omits alphas.
var table = []struct {
	groupVersion, kinds string
	added, removed      uint
	change              string
}{
	{"extensions/v1beta1", "Deployment DaemonSet ReplicaSet", 0, 16, workloadChange},
	{"extensions/v1beta1", "NetworkPolicy PodSecurityPolicy", 0, 16, ""},
	{"apps/v1beta1", "Deployment StatefulSet ControllerRevision", 0, 16, workloadChange},
	{"apps/v1beta2", "Deployment StatefulSet ControllerRevision DaemonSet ReplicaSet", 0, 16, workloadChange},
	{"extensions/v1beta1", "Ingress", 0, 22, ingressChange},
	{"networking.k8s.io/v1beta1", "Ingress", 14, 22, ingressChange},
	{"networking.k8s.io/v1beta1", "IngressClass", 18, 22, ""},
	{"admissionregistration.k8s.io/v1beta1", "MutatingWebhookConfiguration ValidatingWebhookConfiguration", 0, 22, webhookChange},
	{"apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", 0, 22, crdChange},
	{"apiregistration.k8s.io/v1beta1", "APIService", 0, 22, ""},
	{"authentication.k8s.io/v1beta1", "TokenReview", 0, 22, ""},
	{"authorization.k8s.io/v1beta1", "SubjectAccessReview LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview", 0, 22, ""},
	{"certificates.k8s.io/v1beta1", "CertificateSigningRequest", 0, 22, "v1 also needs spec.signerName and spec.usages"},
	{"coordination.k8s.io/v1beta1", "Lease", 0, 22, ""},
	{"rbac.authorization.k8s.io/v1beta1", "Role RoleBinding ClusterRole ClusterRoleBinding", 0, 22, ""},
	{"scheduling.k8s.io/v1beta1", "PriorityClass", 0, 22, ""},
	{"storage.k8s.io/v1beta1", "CSIDriver CSINode StorageClass VolumeAttachment", 0, 22, ""},
	{"batch/v1beta1", "CronJob", 0, 25, ""},
	{"discovery.k8s.io/v1beta1", "EndpointSlice", 0, 25, "v1 also has nodeName and zone in place of topology"},
	{"events.k8s.io/v1beta1", "Event", 0, 25, ""},
	{"node.k8s.io/v1beta1", "RuntimeClass", 0, 25, ""},
	{"policy/v1beta1", "PodDisruptionBudget", 0, 25, "in v1 an empty selector matches every pod, not none"},
	{"policy/v1beta1", "PodSecurityPolicy", 0, 25, "use Pod Security Admission"},
	{"autoscaling/v2beta1", "HorizontalPodAutoscaler", 0, 25, targetChange},
	{"autoscaling/v2beta2", "HorizontalPodAutoscaler", 0, 26, ""},
	{"flowcontrol.apiserver.k8s.io/v1beta1", flowControl, 20, 26, ""},
	{"flowcontrol.apiserver.k8s.io/v1beta2", flowControl, 23, 29, ""},
	{"flowcontrol.apiserver.k8s.io/v1beta3", flowControl, 26, 32, ""},
	{"storage.k8s.io/v1beta1", "CSIStorageCapacity", 21, 27, ""},
	{"authentication.k8s.io/v1beta1", "SelfSubjectReview", 27, 33, ""},
	{"admissionregistration.k8s.io/v1beta1", "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding", 28, 34, ""},
	{"networking.k8s.io/v1beta1", "IPAddress ServiceCIDR", 31, 37, ""},
	{"storage.k8s.io/v1beta1", "VolumeAttributesClass", 31, 37, ""},

	{"apps/v1", "Deployment StatefulSet ControllerRevision DaemonSet ReplicaSet", 9, 0, ""},
	{"apiextensions.k8s.io/v1", "CustomResourceDefinition", 16, 0, ""},
	{"admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration ValidatingWebhookConfiguration", 16, 0, ""},
	{"storage.k8s.io/v1", "CSIDriver", 18, 0, ""},
	{"networking.k8s.io/v1", "Ingress IngressClass", 19, 0, ""},
	{"certificates.k8s.io/v1", "CertificateSigningRequest", 19, 0, ""},
	{"events.k8s.io/v1", "Event", 19, 0, ""},
	{"node.k8s.io/v1", "RuntimeClass", 20, 0, ""},
	{"batch/v1", "CronJob", 21, 0, ""},
	{"discovery.k8s.io/v1", "EndpointSlice", 21, 0, ""},
	{"policy/v1", "PodDisruptionBudget", 21, 0, ""},
	{"autoscaling/v2", "HorizontalPodAutoscaler", 23, 0, ""},
	{"storage.k8s.io/v1", "CSIStorageCapacity", 24, 0, ""},
	{"authentication.k8s.io/v1", "SelfSubjectReview", 28, 0, ""},
	{"flowcontrol.apiserver.k8s.io/v1", flowControl, 29, 0, ""},
	{"admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding", 30, 0, ""},
	{"networking.k8s.io/v1", "IPAddress ServiceCIDR", 33, 0, ""},
	{"storage.k8s.io/v1", "VolumeAttributesClass", 34, 0, ""},
	{"resource.k8s.io/v1", deviceKinds, 34, 0, ""},
}
