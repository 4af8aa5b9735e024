package batonhttp

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/memberhttp"
)

// Collector returns the member's metrics, labelled with its group and ID, for a
// program that has a registry of its own. Collecting them does no I/O.
func Collector(m *baton.Member) prometheus.Collector {
	m.Follow()
	labels := prometheus.Labels{"group": m.Group().Name(), "id": m.ID()}
	return prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) {
		emit := func(kind prometheus.ValueType, name, help string, value float64) {
			metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("baton_"+name, help, nil, labels), kind, value)
		}
		flag := func(name, help string, set bool) {
			emit(prometheus.GaugeValue, name, help, map[bool]float64{true: 1}[set])
		}
		state := m.State()
		var token int64
		if state.Term != nil {
			token = state.Term.Token()
		}
		flag("active", "1 while this member serves.", state.Term != nil)
		flag("standby", "1 while this member could take over.", memberhttp.StateName(state) == "standby")
		flag("healthy", "1 unless this member fails its check, or backs off after a failure.", state.Healthy)
		flag("cordoned", "1 while this member is cordoned.", state.Cordoned)
		flag("paused", "1 while the group's failover is paused.", state.Paused)
		flag("store_reachable", "1 while this member is in touch with the store.", state.Connected)
		emit(prometheus.GaugeValue, "token", "The token of the term that this member serves, or 0.", float64(token))
		emit(prometheus.GaugeValue, "holds", "The holds that are open.", float64(state.Holds))
		emit(prometheus.GaugeValue, "lease_seconds", "This member's lease.", m.Config().Lease.Seconds())
		emit(prometheus.GaugeValue, "renewal_seconds", "How long this member's last renewal took.", state.Renewal.Seconds())
		emit(prometheus.CounterValue, "terms_total", "The terms that this member has begun.", float64(state.Terms))
		emit(prometheus.CounterValue, "unclean_ends_total", "Its terms that ended unclean.", float64(state.UncleanEnds))
		emit(prometheus.CounterValue, "hook_failures_total", "Its hooks that failed.", float64(state.HookFailures))
	})
}
