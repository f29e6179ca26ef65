package exam

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/kubefluent/kubefluent/internal/transport"
)

// Series is one line of the API server's metrics.
type Series struct {
	Labels map[string]string
	Value  float64
}

// ErrNoSuchMetric means that /metrics was read, and holds none of the wanted metrics.
var ErrNoSuchMetric = errors.New("/metrics does not hold the API server's metrics")

// ReadMetrics returns some of the API server's metrics, by name. The rest, which is many megabytes, is not kept.
func (e *Exam) ReadMetrics(ctx context.Context, names ...string) (map[string][]Series, error) {
	conn := transport.SharedBy(e.Client.Cluster()).Conn
	if conn == nil {
		return nil, errors.New("there is no cluster to ask")
	}
	ctx, cancel := transport.WithDeadline(ctx, 6*e.Timeout)
	defer cancel()
	response, err := conn.Open(ctx,
		transport.Request{Method: http.MethodGet, Path: "/metrics", Header: http.Header{"Accept": {"text/plain"}}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if !transport.Succeeded(response.StatusCode) {
		body, _ := conn.ReadAll(ctx, response) // the status alone still makes an error
		return nil, transport.StatusError(response, body)
	}
	var wanted bytes.Buffer
	lines := bufio.NewScanner(http.MaxBytesReader(nil, response.Body, int64(conn.MaxBytes)))
	for lines.Scan() {
		if end := bytes.IndexAny(lines.Bytes(), "{ "); end > 0 && slices.Contains(names, string(lines.Bytes()[:end])) {
			wanted.Write(lines.Bytes())
			wanted.WriteByte('\n')
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&wanted)
	if err = errors.Join(lines.Err(), err); err != nil {
		return nil, fmt.Errorf("reading /metrics: %w", err)
	}
	if len(families) == 0 {
		return nil, ErrNoSuchMetric
	}
	found := map[string][]Series{}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			s := Series{Labels: map[string]string{}, Value: metric.GetUntyped().GetValue()}
			for _, label := range metric.GetLabel() {
				s.Labels[label.GetName()] = label.GetValue()
			}
			found[name] = append(found[name], s)
		}
	}
	return found, nil
}
