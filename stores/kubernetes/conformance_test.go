//go:build linux && cluster

package kubernetes

import (
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/store/storetest"
	"github.com/baton-ha/baton/internal/testenv"
)

func TestKubernetesConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Backend {
		start := testenv.SharedKubernetes
		if strings.Contains(t.Name(), "restore") {
			start = func(t testing.TB) *testenv.Kubernetes { return testenv.StartKubernetes(t) }
		}
		s := newSite(t, start(t))
		return storetest.Backend{
			Open:         s.open,
			DeleteRecord: func(group string) { s.Must("DELETE", s.leases(group), nil, nil) },
			OverwriteRecord: func(group, data string) {
				s.Must("PATCH", s.leases(group), fields{"metadata": fields{"annotations": fields{recordNote: data}}}, nil)
			},
			ReadRecord: func(string) string { return s.lease().note(recordNote) },
			// The API server stays up, so no socket of the driver's breaks.
			Backup: func() func() {
				snapshot := s.Snapshot()
				return func() {
					s.Etcd.Restore(snapshot)
					s.Etcd.Start()
				}
			},
		}
	})
}
