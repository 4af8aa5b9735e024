package memstore

import (
	"testing"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storetest"
	"github.com/baton-ha/baton/internal/support/clock"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(*testing.T) storetest.Backend {
		server := NewServer(clock.Now)
		return storetest.Backend{
			Connect:      func() store.Store { return server.Connect() },
			DeleteRecord: server.DeleteRecord,
			DeleteMarker: server.DeleteMarker,
		}
	})
}
