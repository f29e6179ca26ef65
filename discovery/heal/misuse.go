package heal

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// adviceOn returns a line for each flag with which a command would choose another cluster than the proxy's.
func adviceOn(args []string, contextName string) (lines []string) {
	if len(args) == 0 {
		return nil
	}
	// Other programs have a flag --context that means something else.
	isKubectl := slices.Contains([]string{"kubectl", "oc"}, strings.TrimSuffix(filepath.Base(args[0]), ".exe"))
	if end := slices.Index(args, "--"); end >= 0 { // the rest is for a program in a container
		args = args[:end]
	}
	for i, arg := range args {
		flag, value, hasValue := strings.Cut(arg, "=")
		if !hasValue && i+1 < len(args) {
			value = args[i+1]
		}
		switch {
		case flag == "--kubeconfig":
			lines = append(lines, fmt.Sprintf(
				"with --kubeconfig the command goes around the proxy, so nothing is repaired; "+
					"use `kubefluent heal --kubeconfig %s -- COMMAND` instead", value))
		case (flag == "--kube-context" || flag == "--context" && isKubectl) && value != contextName:
			lines = append(lines, fmt.Sprintf(
				"the command's kubeconfig has only the context %q; "+
					"use `kubefluent heal --context %s -- COMMAND` instead of %s", contextName, value, flag))
		}
	}
	return lines
}

const lostChange = "the command changed its kubeconfig, which is a private copy and is now deleted; " +
	"to change your own kubeconfig, run the command without heal"
