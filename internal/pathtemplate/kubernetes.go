package pathtemplate

import "strings"

// GroupVersion returns the Kubernetes group and version that a path belongs
// to, and what follows them. The version is "" if it belongs to none.
func GroupVersion(path string) (group, version, rest string) {
	root, rest, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	switch root {
	case "apis":
		group, rest, _ = strings.Cut(rest, "/")
	case "api":
	default:
		return "", "", ""
	}
	version, rest, _ = strings.Cut(rest, "/")
	if strings.Contains(group, "{") || strings.Contains(version, "{") {
		return "", "", ""
	}
	return group, version, rest
}

// Root returns the path under which a group-version is served.
func Root(group, version string) string {
	if group == "" {
		return "/api/" + version
	}
	return "/apis/" + group + "/" + version
}

// APIService returns the name of the APIService that serves a path, or "".
func APIService(path string) string {
	group, version, _ := GroupVersion(path)
	if version == "" {
		return ""
	}
	return version + "." + group
}
