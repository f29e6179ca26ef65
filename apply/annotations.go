package apply

// These annotations of a manifest adjust what [Apply] does with that one object. All but the last two take "true" or "false".
const (
	// KeepAnnotation keeps the object when it leaves the set. It also keeps it from being recreated, and from getting [Options.Owner].
	KeepAnnotation = "kubefluent/keep"
	// CreateOnlyAnnotation leaves the object as it is, once it exists.
	CreateOnlyAnnotation = "kubefluent/create-only"
	// RecreateAnnotation lets a change to an immutable field delete the object and create it again, unless data would go with it.
	RecreateAnnotation = "kubefluent/recreate"
	// NoOwnerAnnotation leaves [Options.Owner] out of the object.
	NoOwnerAnnotation = "kubefluent/no-owner"
	// IgnoreFieldsAnnotation lists the fields that are set when the object is created, and then left to others:
	// "spec.replicas, spec.template.spec.containers[name=web].resources, metadata.labels[example.com/tier]".
	IgnoreFieldsAnnotation = "kubefluent/ignore-fields"
	// ReadyAnnotation is a CEL expression that says when the object is ready, such as "self.status.phase == 'Bound'".
	// It needs [Options.Rules], unless it is "true", which exempts the object from the wait.
	ReadyAnnotation = "kubefluent/ready"
)
