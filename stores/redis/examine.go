package redis

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/store"
)

const sentinelTimeout = time.Second

func (c *conn) Examine(ctx context.Context, d *store.Diagnosis) error {
	f, err := c.facts(ctx)
	if err != nil {
		return err
	}
	info, settings := f.info, f.settings
	if len(info) == 0 {
		d.Miss("its age, eviction, persistence and replicas, which need the command INFO; without it, each process waits a lease before its first term")
	}
	if len(settings) == 0 {
		d.Miss("the settings of its fsync, which need the command CONFIG GET")
	}
	d.Servers = append(d.Servers, store.Server{Address: c.address, Role: "master", Note: info["redis_version"]})
	if setting := f.unsynced(); setting != "" {
		d.Warn("the server has no persistence of each write, under %s, so a restart can lose terms and cron claims, and checkpoints are refused; %s", setting, syncEachWrite)
	}
	attached, _ := strconv.Atoi(info["connected_slaves"])
	switch {
	case c.replicas == 0 && attached > 0:
		d.Warn("no replica confirms a write, so a failover to one can lose it; set the option replicas to 1")
	case c.replicas == asSentinelSees:
		d.Warn("while Sentinel sees no replica up, writes go on unconfirmed, and a failover can lose them; to stop instead, set the option replicas to 1")
	}
	if c.sentinels != nil {
		c.examineSentinels(ctx, d)
	}
	return nil
}

func (c *conn) examineSentinels(ctx context.Context, d *store.Diagnosis) {
	d.Quorum = &store.Quorum{Rule: "a majority of the sentinels", Voters: len(c.servers)}
	var rows []store.Server
	seen := make(map[string]bool)
	for _, s := range c.sentinels.all {
		ctx, cancel := context.WithTimeout(ctx, sentinelTimeout)
		v := s.look(ctx)
		cancel()
		if v.err == nil && seen[v.id] {
			continue
		}
		seen[v.id], d.Quorum.Voters = true, max(d.Quorum.Voters, len(v.others)+1)
		row := store.Server{Address: s.address, Role: "sentinel", Note: "names " + v.master}
		if v.err != nil {
			row.Role, row.Note = "unreachable", v.err.Error()
		} else if d.Quorum.SeenUp++; d.Quorum.SeenUp == 1 {
			if slices.ContainsFunc(v.replicas, func(r map[string]string) bool { return r["slave-priority"] != v.replicas[0]["slave-priority"] }) && c.replicas < len(v.replicas) {
				d.Warn("the replicas' priorities differ, so Sentinel may promote one that lacks a confirmed write; make them equal, or set the option replicas to %d", len(v.replicas))
			}
			for _, replica := range v.replicas {
				note := fmt.Sprintf("%s, link %s", strings.ReplaceAll(replica["flags"], "slave", "replica"), replica["master-link-status"])
				d.Servers = append(d.Servers, store.Server{Address: replica["name"], Role: "replica", Note: note})
			}
		}
		rows = append(rows, row)
	}
	voters := d.Quorum.Voters
	d.Servers, d.Quorum.MayFail = append(d.Servers, rows...), (voters-1)/2
	if voters > len(c.servers) {
		d.Warn("the URL names %d of %d sentinels, and no member can start while those are down; name them all", len(c.servers), voters)
	}
	if d.Quorum.SeenUp < voters {
		d.Warn("%d of %d sentinels do not answer, and no term can be renewed without most of them; SENTINEL RESET forgets those that are gone for good", voters-d.Quorum.SeenUp, voters)
	}
}
