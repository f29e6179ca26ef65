package apply

import "k8s.io/apimachinery/pkg/runtime/schema"

var serviceKind = schema.GroupKind{Kind: "Service"}
