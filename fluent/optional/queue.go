package optional

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

// controller-runtime stops a controller only with its process, so two things go wrong when a run stops one.
// It exports neither a controller's queue nor its name, so this file works with reflection and with the gauges.

// stuckAfter is how long a controller may take to return while none of its workers is in Reconcile.
const stuckAfter = 2 * time.Second

// startStoppable is the Start of a runnable, made safe for a controller that stops while the process goes on.
func startStoppable(ctx context.Context, runnable manager.Runnable) error {
	name := controllerName(runnable)
	if name == "" {
		return runnable.Start(ctx)
	}
	defer resetQueueGauges(name)
	ended := make(chan error, 1)
	go func() { ended <- runnable.Start(ctx) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	// Before v0.25, the priority queue can deadlock when it is shut down, and then a worker never returns.
	// Such a worker reconciles nothing any more, so the next run need not wait for it.
	for wasIdle := false; ; {
		select {
		case err := <-ended:
			return err
		case <-time.After(stuckAfter / 2):
		}
		isIdle := len(nonZeroSeries("controller", name, "controller_runtime_active_workers")) == 0
		if isIdle && wasIdle {
			return nil
		}
		wasIdle = isIdle
	}
}

// controllerName returns "" for a runnable that is not one of controller-runtime's controllers.
func controllerName(runnable manager.Runnable) string {
	const controllers = "sigs.k8s.io/controller-runtime/pkg/internal/controller"
	value := reflect.Indirect(reflect.ValueOf(runnable))
	if value.Kind() != reflect.Struct || value.Type().PkgPath() != controllers {
		return ""
	}
	return value.FieldByName("Name").String()
}

// resetQueueGauges sets the gauges of a stopped controller's queue to zero. Otherwise they keep their last values.
func resetQueueGauges(name string) {
	for _, s := range nonZeroSeries("name", name,
		"workqueue_depth", "workqueue_unfinished_work_seconds", "workqueue_longest_running_processor_seconds") {
		// The registry hands out a collector to whoever registers an equal one.
		err := ctrlmetrics.Registry.Register(prometheus.NewGaugeVec(s.options, slices.Collect(maps.Keys(s.labels))))
		registered, _ := errors.AsType[prometheus.AlreadyRegisteredError](err)
		if gauges, ok := registered.ExistingCollector.(*prometheus.GaugeVec); ok {
			gauges.With(s.labels).Set(0)
		}
	}
}

type gaugeSeries struct {
	options prometheus.GaugeOpts
	labels  prometheus.Labels
}

// nonZeroSeries returns the series of some gauges that have a label's value, and are not zero.
func nonZeroSeries(label, value string, gauges ...string) (found []gaugeSeries) {
	families, _ := ctrlmetrics.Registry.Gather() // it returns what it could gather
	for _, family := range families {
		if !slices.Contains(gauges, family.GetName()) {
			continue
		}
		for _, metric := range family.GetMetric() {
			labels := prometheus.Labels{}
			for _, pair := range metric.GetLabel() {
				labels[pair.GetName()] = pair.GetValue()
			}
			if labels[label] == value && metric.GetGauge().GetValue() != 0 {
				found = append(found,
					gaugeSeries{prometheus.GaugeOpts{Name: family.GetName(), Help: family.GetHelp()}, labels})
			}
		}
	}
	return found
}
