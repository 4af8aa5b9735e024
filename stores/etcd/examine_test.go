//go:build linux && cluster

package etcd

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/testenv"
)

func assertMentions(t *testing.T, lines []string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(strings.Join(lines, "\n"), want) {
			t.Errorf("%q is not in %q", want, lines)
		}
	}
}

func TestEtcdExamination(t *testing.T) {
	t.Parallel()
	leader, followers := testenv.StartEtcdCluster(t).Leader()
	client := open(t, "etcd://"+followers[0].Address+","+leader.Address+","+followers[1].Address)
	d := client.Examine(t.Context(), 10*time.Second)
	if testenv.Must(t, d.Failure); len(d.Warnings) != 1 || len(d.Unseen) > 0 {
		t.Errorf("the diagnosis is %+v", d)
	}
	assertMentions(t, d.Warnings, "has never compacted", "at a lease of 10s fills the quota in about", " days; ")
	assertMentions(t, []string{fmt.Sprint(d.Servers[0].Role, " ", d.Servers[1].Role, *d.Quorum), d.Servers[0].Note}, "follower leader", " 3 1 3}", "of 2048.0 MiB")
	if left := leader.Ctl("get", "--prefix", "", "--keys-only"); left != "" {
		t.Errorf("it has left %s", left)
	}
	leader.Ctl("compact", "3")
	if d := client.Examine(t.Context(), time.Second); d.Failure != nil || len(d.Warnings) > 0 {
		t.Errorf("the diagnosis after a compaction is %+v", d)
	}
	assertMentions(t, open(t, "etcd://"+leader.Address).Examine(t.Context(), time.Second).Warnings, "names 1 of 3 servers")
}

func TestEtcdQuotaLastsAsLongAsForecast(t *testing.T) {
	t.Parallel()
	server := testenv.StartEtcd(t, append([]string{"--quota-backend-bytes=1000000"}, quick...)...)
	client := open(t, server.Place().URL())
	// At this lease, there is a renewal a minute.
	_, text, _ := strings.Cut(client.Examine(t.Context(), 4*time.Minute).Servers[0].Note, "in about ")
	var hours float64
	_, err := fmt.Sscanf(text, "%f hours", &hours)
	testenv.Must(t, err)

	h, renewals := join(t, client), 0.0
	record := format.Record{State: format.Held, ID: "billing-7d9c5b6f4-x2x9z", Process: "0123456789abcdef", Token: time.Now().UnixMilli(), Lease: 10_000, Since: format.Stamp(time.Now())}
	for from := h.read(); err == nil && renewals < 10_000; renewals++ {
		record = record.Renew(time.Now())
		if from.Revision, err = h.Swap(t.Context(), format.Swap{From: from, To: record}); err == nil {
			from.Record = new(record)
		}
	}
	t.Logf("the forecast was %.0f renewals, and %.0f fitted: %v", hours*60, renewals, err)
	if ratio := renewals / (hours * 60); ratio < 0.7 || ratio > 1.5 {
		t.Errorf("the quota lasted %.2f times as long as forecast", ratio)
	}
	assertMentions(t, client.Examine(t.Context(), time.Second).Warnings, "of its quota of 1.0 MiB")
}
