// Package exam is what the doctor's parts share: the client, the options, and ways to read a cluster in little memory.
package exam

import (
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/manifest"
)

// Exam is one examination. It is safe for concurrent use.
type Exam struct {
	// Client is nil if there are only manifests.
	Client *fluent.Client
	// These are as in doctor.Options, with their defaults.
	Timeout      time.Duration
	DryRunCreate bool
	ReadOnly     bool
	Namespace    string

	mutex sync.Mutex
	// listed holds how many objects each resource had, so that a resource that is listed twice counts once.
	listed map[schema.GroupResource]int
}

// Release returns the minor release that the server behaves as, or 0 if that is unknown.
func (e *Exam) Release() uint {
	if e.Client == nil {
		return 0
	}
	return skew.Minor(e.Client.Catalog().EffectiveVersion())
}

// LiveObjects returns how many objects [Scan] has read, and whether it has read any resource.
func (e *Exam) LiveObjects() (count int, scanned bool) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for _, n := range e.listed {
		count += n
	}
	return count, len(e.listed) > 0
}

// Outcome is the result of a probe. If Works is false and Cause is "", the probe proved nothing.
type Outcome struct {
	Works bool
	Cause diag.Code
	// Seen is the evidence, or the reason why there is no evidence.
	Seen string
}

// SourceOf returns the file and the line of a manifest.
func SourceOf(d manifest.Document) string {
	return fmt.Sprintf("%s:%d", d.File, d.Line)
}

// Quiet keeps the deprecation warnings of the doctor's own reads out of the user's log.
func Quiet() fluent.Option {
	return fluent.OnWarning(func(diag.Warning) {})
}

// KubectlIn returns the start of a kubectl command for a namespace, which may be "".
func KubectlIn(namespace string) string {
	if namespace == "" {
		return "kubectl"
	}
	return "kubectl -n " + text.ShellWord(namespace)
}

// Evidence returns the server's own words, without the advice that the client wraps them in.
func Evidence(err error) string {
	if status := (*apierrors.StatusError)(nil); errors.As(err, &status) {
		err = status
	}
	return text.Clip(err.Error(), 600)
}

// DiscoveryClients names what stops working while the discovery of one API fails.
const DiscoveryClients = `client-go's discovery ("unable to retrieve the complete list of server APIs"); the deletion of any Namespace`
