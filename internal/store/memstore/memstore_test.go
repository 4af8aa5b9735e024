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
		var clients []*Client
		return storetest.Backend{
			Open: func() store.Driver {
				clients = append(clients, server.Connect())
				return clients[len(clients)-1]
			},
			Backup: func() func() {
				backup := server.Backup()
				return func() {
					server.Restore(backup)
					for _, c := range clients {
						c.Disconnect()
						c.Reconnect()
					}
				}
			},
			DeleteRecord: server.DeleteRecord,
			DeleteMarker: server.DeleteMarker,
		}
	})
}
