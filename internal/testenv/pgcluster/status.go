//go:build linux

package pgcluster

import "encoding/json"

// StoredSynchronous returns the standby that "baton status" names as synchronous under a primary, or nil.
func (c *Cluster) StoredSynchronous(primary *Host) *Host {
	c.t.Helper()
	var status struct {
		Postgres struct{ Primary, Synchronous string }
	}
	if json.Unmarshal([]byte(c.Operate("status", "--json").Stdout()), &status) != nil || status.Postgres.Primary != primary.ID {
		return nil
	}
	for _, h := range c.Hosts() {
		if h.ID == status.Postgres.Synchronous {
			return h
		}
	}
	return nil
}
