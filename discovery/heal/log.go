package heal

import (
	"context"
	"errors"
	"hash/maphash"
	"log/slog"
	"strings"
	"sync"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
)

// maxLogged bounds the memory of what was logged. Past it, a fault may be logged again.
const maxLogged = 1 << 16

// faultLog logs each fault once.
type faultLog struct {
	logger *slog.Logger
	mutex  sync.Mutex
	logged map[uint64]bool
}

func newFaultLog(logger *slog.Logger) *faultLog {
	return &faultLog{logger: logger, logged: map[uint64]bool{}}
}

func (l *faultLog) log(ctx context.Context, warnings ...diag.Warning) {
	for _, w := range warnings {
		if l.logger != nil && l.isNew(w) {
			l.logger.WarnContext(ctx, "fault in the cluster's API", "warning", w)
		}
	}
}

func (l *faultLog) isNew(w diag.Warning) bool {
	id := maphash.Comparable(seed, [3]string{string(w.Code), w.Source, w.Pointer})
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.logged[id] {
		return false
	}
	if len(l.logged) >= maxLogged {
		clear(l.logged)
	}
	l.logged[id] = true
	return true
}

// unusable is the warning for a whole document.
func unusable(path string, cause error, action diag.Action, outcome string) diag.Warning {
	w := diag.Warning{
		Code:       diag.FetchFailed,
		Action:     action,
		Subject:    path,
		Source:     path,
		APIService: pathtemplate.APIService(strings.TrimPrefix(path, v3Path)),
		Message:    cause.Error() + "; " + outcome,
		Remedy:     diag.GroupUnavailable.Remedy(),
	}
	if errors.As(cause, new(parseError)) {
		w.Code = diag.ParseFailed
	}
	return w
}
