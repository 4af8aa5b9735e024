package redis

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton-ha/baton/internal/store/kvstore"
)

// facts are the fields of INFO and the settings of the append-only file. Hosted servers and ACLs hide either.
type facts struct {
	info, settings map[string]string
	now            time.Time
}

func (c *conn) facts(ctx context.Context) (facts, error) {
	f := facts{info: make(map[string]string)}
	err := c.client.run(ctx, func() error {
		batch := c.client.Pipeline()
		info, settings, now := batch.Info(ctx), batch.ConfigGet(ctx, "*appendfsync*"), batch.Time(ctx)
		if _, err := batch.Exec(ctx); err != nil && !isAnswer(err) {
			return err
		}
		for line := range strings.Lines(info.Val()) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
			f.info[name] = value
		}
		f.settings, f.now = settings.Val(), now.Val()
		return now.Err()
	})
	return f, err
}

func isAnswer(err error) bool {
	_, answered := errors.AsType[redis.Error](err)
	return answered
}

const syncEachWrite = "set appendonly yes, appendfsync always and no-appendfsync-on-rewrite no"

// unsynced returns the setting, if one is seen, under which a power cut loses writes.
func (f facts) unsynced() string {
	switch fsync := f.settings["appendfsync"]; {
	case f.info["aof_enabled"] == "0":
		return "appendonly no"
	case fsync != "" && fsync != "always":
		return "appendfsync " + fsync
	case f.settings["no-appendfsync-on-rewrite"] == "yes":
		return "no-appendfsync-on-rewrite yes"
	}
	return ""
}

func (c *conn) checkRole(ctx context.Context) error {
	var hello map[string]any
	err := c.client.run(ctx, func() (err error) {
		hello, err = c.client.Hello(ctx, 2, "", "", "").Result()
		return err
	})
	switch {
	case err != nil:
		return err
	case hello["mode"] == "cluster":
		return kvstore.Refused(errors.New("it is a Redis Cluster"), "use a plain Redis, with or without Sentinel")
	case hello["mode"] == "sentinel":
		return kvstore.Refused(errors.New("it is a sentinel"), "write the store as "+sentinelForm.Example)
	case hello["role"] != "master":
		return fmt.Errorf("%s is a replica; unless a failover is under way, name the master", c.address)
	}
	return nil
}

func (c *conn) Probe(ctx context.Context) (kvstore.Server, error) {
	if err := c.checkRole(ctx); err != nil {
		return kvstore.Server{}, err
	}
	f, err := c.facts(ctx)
	if err != nil {
		return kvstore.Server{}, err
	}
	if policy := f.info["maxmemory_policy"]; strings.HasPrefix(policy, "allkeys") && f.info["maxmemory"] != "0" {
		return kvstore.Server{}, kvstore.Refused(fmt.Errorf("it may evict baton's keys, under maxmemory-policy %s", policy), "use noeviction or a volatile policy")
	}
	server := kvstore.Server{ID: f.info["run_id"], Time: f.now}
	if setting := f.unsynced(); setting != "" {
		server.NoCheckpoints = fmt.Errorf("under %s, a restart of Redis can take them back; %s", setting, syncEachWrite)
	}
	uptime, err := strconv.ParseInt(f.info["uptime_in_seconds"], 10, 64)
	if server.Opaque = err != nil; server.Opaque {
		return server, nil
	}
	// Redis 6.0 does not say at what time it took the uptime, which costs up to a second more.
	micros, _ := strconv.ParseInt(f.info["server_time_usec"], 10, 64)
	server.Uptime = kvstore.WholeSeconds(uptime, time.UnixMicro(micros))
	server.Synced = f.unsynced() == "" && f.settings["appendfsync"] == "always"
	// A promoted replica keeps its old master's ID as its second.
	if server.Promoted = strings.Trim(f.info["master_replid2"], "0") != ""; server.Promoted {
		server.Timeline = f.info["master_replid"]
	}
	return server, nil
}
