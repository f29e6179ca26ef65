package skew

const (
	flowControl = "FlowSchema PriorityLevelConfiguration"
	claims      = "ResourceClaim ResourceClaimTemplate"
)

// unmarked holds what k8s.io/api has no lifecycle markers for: the kinds that it has dropped, and those of other modules.
// An alpha version counts as removed in the first release of k8s.io/api that lacks it.
var unmarked = []row{
	{"apiextensions.k8s.io/v1", "CustomResourceDefinition", 16, 0},
	{"apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", 0, 22},
	{"apiregistration.k8s.io/v1", "APIService", 10, 0},
	{"apiregistration.k8s.io/v1beta1", "APIService", 0, 22},
	{"auditregistration.k8s.io/v1alpha1", "AuditSink", 13, 19},
	{"autoscaling/v2beta1", "HorizontalPodAutoscaler", 8, 25},
	{"autoscaling/v2beta2", "HorizontalPodAutoscaler", 12, 26},
	{"batch/v2alpha1", "CronJob", 5, 21},
	{"certificates.k8s.io/v1alpha1", "PodCertificateRequest", 34, 35},
	{"coordination.k8s.io/v1alpha1", "LeaseCandidate", 31, 32},
	{"discovery.k8s.io/v1alpha1", "EndpointSlice", 16, 21},
	{"extensions/v1beta1", "PodSecurityPolicy", 2, 16},
	{"flowcontrol.apiserver.k8s.io/v1alpha1", flowControl, 18, 21},
	{"internal.apiserver.k8s.io/v1alpha1", "StorageVersion", 0, 0},
	{"networking.k8s.io/v1alpha1", "ClusterCIDR", 25, 29},
	{"networking.k8s.io/v1alpha1", "IPAddress ServiceCIDR", 27, 33},
	{"policy/v1beta1", "PodSecurityPolicy", 10, 25},
	{"resource.k8s.io/v1alpha1", claims + " ResourceClass PodScheduling", 26, 27},
	{
		"resource.k8s.io/v1alpha2",
		claims + " ResourceClass PodSchedulingContext ResourceSlice ResourceClaimParameters ResourceClassParameters",
		27,
		31,
	},
	{"resource.k8s.io/v1alpha3", "PodSchedulingContext", 31, 32},
	{"resource.k8s.io/v1alpha3", claims + " DeviceClass ResourceSlice", 31, 34},
	{"scheduling.k8s.io/v1alpha1", "Workload", 35, 36},
	{"scheduling.k8s.io/v1alpha2", "Workload PodGroup", 36, 37},
	{"scheduling.k8s.io/v1alpha3", "Workload PodGroup CompositePodGroup", 37, 0},
	{"settings.k8s.io/v1alpha1", "PodPreset", 6, 20},
	{"storagemigration.k8s.io/v1alpha1", "StorageVersionMigration", 30, 35},
}

const (
	workloadChange = "apps/v1 also needs spec.selector"
	webhookChange  = "v1 also needs sideEffects and admissionReviewVersions on each webhook"
)

// changes holds what a manifest needs, besides its apiVersion, to move on from a version. It follows the Kubernetes deprecation guide.
var changes = map[string]string{
	"v1beta1 Deployment":  workloadChange,
	"v1beta1 DaemonSet":   workloadChange,
	"v1beta1 ReplicaSet":  workloadChange,
	"v1beta1 StatefulSet": workloadChange,
	"v1beta2 Deployment":  workloadChange,
	"v1beta2 DaemonSet":   workloadChange,
	"v1beta2 ReplicaSet":  workloadChange,
	"v1beta2 StatefulSet": workloadChange,

	"v1beta1 Ingress":                        "v1 also needs pathType on each path, service.name and service.port in place of serviceName and servicePort, and defaultBackend in place of backend",
	"v1beta1 MutatingWebhookConfiguration":   webhookChange,
	"v1beta1 ValidatingWebhookConfiguration": webhookChange,
	"v1beta1 CustomResourceDefinition":       "v1 also needs spec.versions, each with a structural schema",
	"v1beta1 CertificateSigningRequest":      "v1 also needs spec.signerName and spec.usages",
	"v1beta1 EndpointSlice":                  "v1 also has nodeName and zone in place of topology",
	"v1beta1 PodDisruptionBudget":            "in v1 an empty selector matches every pod, not none",
	"v1beta1 PodSecurityPolicy":              "use Pod Security Admission",
	"v2beta1 HorizontalPodAutoscaler":        "v2 also moves each metric's target into a target field",
}

// shortNames are those of the kinds that a cluster may lack. Only a server that has a kind lists them.
var shortNames = map[string]string{
	"cj":     "CronJob",
	"crd":    "CustomResourceDefinition",
	"crds":   "CustomResourceDefinition",
	"csr":    "CertificateSigningRequest",
	"deploy": "Deployment",
	"ds":     "DaemonSet",
	"ev":     "Event",
	"hpa":    "HorizontalPodAutoscaler",
	"ing":    "Ingress",
	"ip":     "IPAddress",
	"netpol": "NetworkPolicy",
	"pc":     "PriorityClass",
	"pdb":    "PodDisruptionBudget",
	"psp":    "PodSecurityPolicy",
	"rs":     "ReplicaSet",
	"sc":     "StorageClass",
	"sts":    "StatefulSet",
	"vac":    "VolumeAttributesClass",
}
