package optional

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	stateMetric = prometheus.NewDesc(
		"kubefluent_optional_controller_state",
		"1 for the current state of an optional controller, with the reason and a webhook's cause.",
		[]string{"controller", "state", "reason", "cause"},
		nil,
	)
	runningMetric = prometheus.NewDesc("kubefluent_optional_controller_running",
		"1 if an optional controller runs on this replica, or else 0.", []string{"controller"}, nil)
	kindMetric = prometheus.NewDesc("kubefluent_optional_kind_usable",
		"1 if a kind that the manager follows is usable, or else 0, with the reason of any failure.",
		[]string{"group", "version", "kind", "reason"}, nil)
	undecodableMetric = prometheus.NewDesc("kubefluent_optional_kind_undecodable_objects",
		"The number of objects that the cache leaves out because they do not fit their Go type.",
		[]string{"group", "version", "kind"}, nil)
	warningsMetric = prometheus.NewDesc("kubefluent_api_warnings",
		"The number of faults in the cluster's API.", []string{"code", "api_service"}, nil)
)

// collector reads the gauges when they are scraped. The managers of one process share it, as they do the registry.
type collector struct {
	mutex  sync.Mutex
	caches []*managerCache
}

// publishMetrics puts a manager's gauges on controller-runtime's registry, until the context ends.
func (c *managerCache) publishMetrics(ctx context.Context) {
	shared := &collector{}
	if err := ctrlmetrics.Registry.Register(shared); err != nil {
		registered, _ := errors.AsType[prometheus.AlreadyRegisteredError](err)
		if shared, _ = registered.ExistingCollector.(*collector); shared == nil {
			c.log.Error(err, "the metrics of optional controllers are not published")
			return
		}
	}
	shared.mutex.Lock()
	shared.caches = append(shared.caches, c)
	shared.mutex.Unlock()

	<-ctx.Done()
	shared.mutex.Lock()
	defer shared.mutex.Unlock()
	shared.caches = slices.DeleteFunc(shared.caches, func(other *managerCache) bool { return other == c })
}

func (*collector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- stateMetric
	descriptions <- runningMetric
	descriptions <- kindMetric
	descriptions <- undecodableMetric
	descriptions <- warningsMetric
}

func (m *collector) Collect(metrics chan<- prometheus.Metric) {
	type series struct {
		metric *prometheus.Desc
		labels [4]string
		count  int
	}
	values := map[series]float64{}
	add := func(metric *prometheus.Desc, value float64, labels ...string) {
		s := series{metric: metric}
		s.count = copy(s.labels[:], labels)
		values[s] += value
	}
	m.mutex.Lock()
	for _, c := range m.caches {
		for _, s := range c.statuses() {
			add(stateMetric, 1, s.Name, string(s.State), string(s.Reason), string(s.Cause))
			add(runningMetric, map[State]float64{Running: 1, Degraded: 1}[s.State], s.Name)
		}
		for _, s := range c.kindStatuses() {
			group, version, kind := s.Kind.Group, s.Kind.Version, s.Kind.Kind
			add(kindMetric, map[bool]float64{true: 1}[s.Usable], group, version, kind, string(s.Reason))
			add(undecodableMetric, float64(s.Undecodable), group, version, kind)
		}
		for _, w := range c.cluster.Catalog().Warnings() {
			add(warningsMetric, 1, string(w.Code), w.APIService)
		}
	}
	m.mutex.Unlock()
	for s, value := range values {
		if metric, err := prometheus.NewConstMetric(
			s.metric,
			prometheus.GaugeValue,
			value,
			s.labels[:s.count]...); err == nil { // a label must be UTF-8
			metrics <- metric
		}
	}
}
