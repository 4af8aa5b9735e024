package cron

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-ha/baton"
)

// jobLabel is not "job", which Prometheus keeps for the scrape's.
const jobLabel = "cron_job"

type metrics struct {
	lastSuccess, lead *prometheus.GaugeVec
	runs, missed      *prometheus.CounterVec
	differing         prometheus.Gauge
}

func newMetrics(m *baton.Member, jobs []*parsedJob) *metrics {
	options := func(name, help string) prometheus.Opts {
		return prometheus.Opts{Name: "baton_cron_" + name, Help: help, ConstLabels: prometheus.Labels{"group": m.Group().Name(), "id": m.ID()}}
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts(options(name, help)), []string{jobLabel})
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts(options(name, help)), append([]string{jobLabel}, labels...))
	}
	all := &metrics{
		lastSuccess: gauge("last_success_timestamp_seconds", "When the job last succeeded, as of this member's latest term, or 0."),
		lead:        gauge("mark_ahead_seconds", "How far the job's mark is in the future."),
		runs:        counter("runs_total", "The outcomes that this member has recorded, but for missed and unknown times.", "outcome"),
		missed:      counter("missed_total", "The scheduled times that this member has recorded as missed or unknown."),
		differing:   prometheus.NewGauge(prometheus.GaugeOpts(options("differing_members", "The members whose jobs are not this one's."))),
	}
	// A counter that first appears at 1 shows no increase.
	for _, job := range jobs {
		all.lastSuccess.WithLabelValues(job.Name)
		all.lead.WithLabelValues(job.Name)
		all.missed.WithLabelValues(job.Name)
		for _, outcome := range []Outcome{Succeeded, Failed, TimedOut, Interrupted, Skipped} {
			all.runs.WithLabelValues(job.Name, string(outcome))
		}
	}
	return all
}

func (m *metrics) count(j *jobState, entry logEntry) {
	if times := float64(max(entry.Count, 1)); entry.Outcome == Missed || entry.Outcome == Unknown {
		m.missed.WithLabelValues(j.Name).Add(times)
	} else {
		m.runs.WithLabelValues(j.Name, string(entry.Outcome)).Add(times)
	}
	m.noteSuccess(j)
}

func (m *metrics) noteSuccess(j *jobState) {
	if !j.LastSuccess.IsZero() {
		m.lastSuccess.WithLabelValues(j.Name).Set(float64(j.LastSuccess.UnixMilli()) / 1000)
	}
}

// Collector returns the jobs' metrics, for a registry or for batonhttp's options.
func (s *Scheduler) Collector() prometheus.Collector {
	m := s.metrics
	return prometheus.CollectorFunc(func(values chan<- prometheus.Metric) {
		for _, c := range []prometheus.Collector{m.lastSuccess, m.lead, m.runs, m.missed, m.differing} {
			c.Collect(values)
		}
	})
}
