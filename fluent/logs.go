package fluent

import (
	"context"
	"io"
	"math"
	"net/http"
	"strconv"
	"time"
)

// LogOptions chooses which of a pod's logs to read. The zero value reads the whole log of a pod that has one
// container.
type LogOptions struct {
	Container string
	// Follow keeps the stream open for new lines.
	Follow bool
	// Previous reads the log of the container's previous run.
	Previous   bool
	Timestamps bool
	// Since, TailLines and LimitBytes have no effect at zero.
	Since      time.Duration
	TailLines  int64
	LimitBytes int64

	_ struct{}
}

// Logs streams a pod's log. Only the context limits how long that takes. The caller must close the stream.
func (r Resource[T]) Logs(
	ctx context.Context,
	name string,
	which LogOptions,
	options ...Option,
) (io.ReadCloser, error) {
	s, err := settle("Logs", 0, options)
	if err != nil {
		return nil, err
	}
	for key, value := range map[string]string{
		"container": which.Container, "follow": strconv.FormatBool(which.Follow), "previous": strconv.FormatBool(which.Previous),
		"timestamps": strconv.FormatBool(which.Timestamps), "sinceSeconds": strconv.Itoa(int(math.Ceil(which.Since.Seconds()))),
		"tailLines": strconv.FormatInt(which.TailLines, 10), "limitBytes": strconv.FormatInt(which.LimitBytes, 10),
	} {
		if value != "" && (key == "container" || value != "false" && value != "0") {
			s.query.Set(key, value)
		}
	}
	log := r.Subresource("log")
	t, err := log.resolve(ctx, nil)
	if err != nil {
		return nil, err
	}
	path, err := log.objectPath(t, "", name)
	if err != nil {
		return nil, err
	}
	response, err := r.client.open(ctx, call{settings: s, method: http.MethodGet, path: path})
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}
