package cron

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-ha/baton"
)

// jobLabel is not "job", which Prometheus keeps for the scrape's.
const jobLabel = "cron_job"

type metrics struct {
	lastSuccess, lead, disabled *prometheus.GaugeVec
	runs, missed                *prometheus.CounterVec
	differing                   prometheus.Gauge

	mu sync.Mutex
	// jobs has those that have series.
	jobs map[string]bool
}

func newMetrics(m *baton.Member) *metrics {
	options := func(name, help string) prometheus.Opts {
		return prometheus.Opts{Name: "baton_cron_" + name, Help: help, ConstLabels: prometheus.Labels{"group": m.Group().Name(), "id": m.ID()}}
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts(options(name, help)), []string{jobLabel})
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts(options(name, help)), append([]string{jobLabel}, labels...))
	}
	return &metrics{
		lastSuccess: gauge("last_success_timestamp_seconds", "When the job last succeeded, as of this member's latest term, or 0."),
		lead:        gauge("mark_ahead_seconds", "How far the job's mark is in the future."),
		disabled:    gauge("disabled", "1 on the active member while the job is disabled."),
		runs:        counter("runs_total", "The outcomes that this member has recorded, but for missed and unknown times.", "outcome"),
		missed:      counter("missed_total", "The scheduled times that this member has recorded as missed or unknown."),
		differing:   prometheus.NewGauge(prometheus.GaugeOpts(options("differing_members", "The members whose jobs are not this one's."))),
	}
}

// setJobs gives each job its series, and drops those of all others.
func (m *metrics) setJobs(jobs []*parsedJob) {
	m.mu.Lock()
	defer m.mu.Unlock()
	gone := m.jobs
	m.jobs = make(map[string]bool)
	// A counter that first appears at 1 shows no increase.
	for _, job := range jobs {
		m.jobs[job.Name] = true
		delete(gone, job.Name)
		m.lastSuccess.WithLabelValues(job.Name)
		m.lead.WithLabelValues(job.Name)
		m.disabled.WithLabelValues(job.Name)
		m.missed.WithLabelValues(job.Name)
		for _, outcome := range countedOutcomes {
			m.runs.WithLabelValues(job.Name, string(outcome))
		}
	}
	for job := range gone {
		m.lastSuccess.DeleteLabelValues(job)
		m.lead.DeleteLabelValues(job)
		m.disabled.DeleteLabelValues(job)
		m.missed.DeleteLabelValues(job)
		for _, outcome := range countedOutcomes {
			m.runs.DeleteLabelValues(job, string(outcome))
		}
	}
}

var countedOutcomes = []Outcome{Succeeded, Failed, TimedOut, Interrupted, Stopped, Skipped}

// set leaves out a job that is gone, whose last run would bring its series back.
func (m *metrics) set(gauge *prometheus.GaugeVec, job string, value float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.jobs[job] {
		gauge.WithLabelValues(job).Set(value)
	}
}

func (m *metrics) count(job string, entry logEntry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch times := float64(max(entry.Count, 1)); {
	case !m.jobs[job]:
	case entry.Outcome == Missed || entry.Outcome == Unknown:
		m.missed.WithLabelValues(job).Add(times)
	default:
		m.runs.WithLabelValues(job, string(entry.Outcome)).Add(times)
	}
}

func (m *metrics) noteSuccess(j *jobState) {
	if !j.LastSuccess.IsZero() {
		m.set(m.lastSuccess, j.Name, float64(j.LastSuccess.UnixMilli())/1000)
	}
}

func (m *metrics) endTerm() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for job := range m.jobs {
		m.lead.WithLabelValues(job).Set(0)
		m.disabled.WithLabelValues(job).Set(0)
	}
}

// Collector returns the jobs' metrics, for a registry or for batonhttp's options.
func (s *Scheduler) Collector() prometheus.Collector {
	m := s.metrics
	return prometheus.CollectorFunc(func(values chan<- prometheus.Metric) {
		for _, c := range []prometheus.Collector{m.lastSuccess, m.lead, m.disabled, m.runs, m.missed, m.differing} {
			c.Collect(values)
		}
	})
}
