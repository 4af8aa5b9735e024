package queue

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const overviewTimeout = 2 * time.Second

type metrics struct {
	labels   prometheus.Labels
	attempts *prometheus.CounterVec
}

// outcomeLabels are by the state that an attempt has left its task in.
var outcomeLabels = map[State]string{Done: "done", Failed: "failed", Pending: "retried"}

func newMetrics(w *Worker) *metrics {
	m := &metrics{labels: prometheus.Labels{"group": w.group, "id": w.member.Self().ID}}
	m.attempts = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "baton_task_attempts_total", Help: "The attempts whose outcome this worker has stored.", ConstLabels: m.labels,
	}, []string{"outcome"})
	for _, label := range outcomeLabels {
		m.attempts.WithLabelValues(label)
	}
	return m
}

func (m *metrics) count(batch []outcome) {
	for _, o := range batch {
		if o.task != nil {
			m.attempts.WithLabelValues(outcomeLabels[o.task.State]).Inc()
		}
	}
}

// Collector returns the worker's metrics. The master adds the group's, which it reads from the store.
func (w *Worker) Collector() prometheus.Collector { return collector{w} }

type collector struct{ *Worker }

// Describe names nothing, as the set changes with the role.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(values chan<- prometheus.Metric) {
	c.metrics.attempts.Collect(values)
	if c.member.Serving() == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), overviewTimeout)
	defer cancel()
	overview, err := c.Overview(ctx)
	if err != nil {
		return
	}
	var capacity, running int
	for _, worker := range overview.Workers {
		capacity, running = capacity+worker.Capacity, running+worker.Running
	}
	gauge := func(name, help string, value int) {
		values <- prometheus.MustNewConstMetric(prometheus.NewDesc("baton_task_"+name, help, nil, c.metrics.labels), prometheus.GaugeValue, float64(value))
	}
	gauge("backlog", "The attempts that wait for a worker.", overview.Backlog)
	gauge("workers", "The workers that are alive.", len(overview.Workers))
	gauge("capacity", "The attempts that they can run at once.", capacity)
	gauge("running", "The attempts that they have.", running)
}
