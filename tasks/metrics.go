package tasks

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/queue"
)

const overviewTimeout = 2 * time.Second

// outcomeLabels are by the state that an attempt has left its task in.
var outcomeLabels = map[string]string{queue.Done: "done", queue.Failed: "failed", queue.Pending: "retried"}

func labelsOf(m *baton.Member) prometheus.Labels {
	return prometheus.Labels{"group": m.Group().Name(), "id": m.ID()}
}

func newAttemptsCounter(m *baton.Member) *prometheus.CounterVec {
	attempts := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "baton_task_attempts_total", Help: "The attempts whose outcome this worker has stored.", ConstLabels: labelsOf(m),
	}, []string{"outcome"})
	for _, label := range outcomeLabels {
		attempts.WithLabelValues(label)
	}
	return attempts
}

func (w *Worker) countAttempt(task *queue.Record) {
	w.attempts.WithLabelValues(outcomeLabels[task.State]).Inc()
}

// Collector returns the worker's metrics. The master adds the group's, which it reads from the store for each collection.
func (w *Worker) Collector() prometheus.Collector { return collector{w} }

type collector struct{ *Worker }

// Describe names nothing, as the set changes with the role.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(values chan<- prometheus.Metric) {
	c.attempts.Collect(values)
	if c.member.State().Term == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), overviewTimeout)
	defer cancel()
	overview, err := (&Queue{c.nodes}).Overview(ctx)
	if err != nil {
		return
	}
	var capacity, running int
	for _, worker := range overview.Workers {
		capacity, running = capacity+worker.Capacity, running+worker.Running
	}
	gauge := func(name, help string, value int) {
		values <- prometheus.MustNewConstMetric(prometheus.NewDesc("baton_task_"+name, help, nil, labelsOf(c.member)), prometheus.GaugeValue, float64(value))
	}
	gauge("backlog", "The attempts that wait for a worker.", overview.Backlog)
	gauge("workers", "The workers that are alive.", len(overview.Workers))
	gauge("capacity", "The attempts that they can run at once.", capacity)
	gauge("running", "The attempts that they have.", running)
}
