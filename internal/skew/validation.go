package skew

// What releases check in a manifest, besides its schema.
const (
	// FieldValidation is the server's own check for unknown fields, which kubectl then leaves to it.
	FieldValidation Feature = 25
	// StatefulSetLabelNames is the demand that the name of a StatefulSet is a DNS label.
	StatefulSetLabelNames Feature = 27
)

// AdmissionFiles are the webhooks and policies that the API server loads from its own files.
const AdmissionFiles Feature = 36
