package redisstore

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/serverstore"
)

// sentinels are those of the URL. The library's own client would believe the first that answers,
// which may be one that is cut off together with an old master.
type sentinels []*sentinel

type sentinel struct {
	*backend
	address string
	// idle holds the connection, or nil for none, while no question is under way.
	idle  chan *client
	alive context.Context
	end   context.CancelFunc
}

// view is what a sentinel says of the master.
type view struct {
	master     string
	replicasUp int
	replicas   []map[string]string
	err        error
}

func newSentinels(b *backend) (all sentinels) {
	for _, address := range b.servers {
		s := &sentinel{backend: b, address: address, idle: make(chan *client, 1)}
		s.alive, s.end = context.WithCancel(context.Background())
		s.idle <- nil
		all = append(all, s)
	}
	return all
}

func (all sentinels) close() {
	for _, s := range all {
		s.end()
		(<-s.idle).close()
	}
}

// agree returns as soon as a majority has named one master.
func (all sentinels) agree(ctx context.Context) (view, error) {
	views := make(chan view, len(all))
	for _, s := range all {
		go func() { views <- s.look(ctx) }()
	}
	votes, replicasUp := make(map[string]int), make(map[string]int)
	var failures []error
	var answers []string
	for range all {
		v := <-views
		if v.err != nil {
			if answers = append(answers, v.err.Error()); store.Permanent(v.err) {
				failures = append(failures, v.err)
			}
			continue
		}
		answers, replicasUp[v.master] = append(answers, "one names "+v.master), max(replicasUp[v.master], v.replicasUp)
		if votes[v.master]++; votes[v.master] > len(all)/2 {
			return view{master: v.master, replicasUp: replicasUp[v.master]}, nil
		}
	}
	if len(all)-len(failures) <= len(all)/2 {
		return view{}, failures[0]
	}
	return view{}, fmt.Errorf("no majority of the %d sentinels names one master: %s", len(all), strings.Join(answers, "; "))
}

func (s *sentinel) look(ctx context.Context) (v view) {
	v.err = s.ask(ctx, func(ctx context.Context, c *client) error {
		var master, replicas *redis.Cmd
		_, err := c.Pipelined(ctx, func(both redis.Pipeliner) error {
			master, replicas = both.Do(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", s.master), both.Do(ctx, "SENTINEL", "REPLICAS", s.master)
			return nil
		})
		address, _ := master.StringSlice()
		switch {
		case errors.Is(master.Err(), redis.Nil):
			return serverstore.Refused(fmt.Errorf("it knows no master named %q", s.master), "use the name in its sentinel monitor line")
		case redis.HasErrorPrefix(err, "unknown command") || err == nil && len(address) != 2:
			return serverstore.Refused(errors.New("it is not a sentinel"), "give the sentinels' addresses, whose usual port is 26379")
		case err != nil:
			return err
		}
		v.master = net.JoinHostPort(address[0], address[1])
		list, _ := replicas.Slice()
		for _, item := range list {
			replica := fields(item)
			if v.replicas = append(v.replicas, replica); isUp(replica) {
				v.replicasUp++
			}
		}
		return nil
	})
	return v
}

// isUp reports whether Sentinel could promote a replica. One that has lost its link to
// the master lacks every write since, but is passed over only after ten times down-after.
func isUp(replica map[string]string) bool {
	unlinked, _ := strconv.Atoi(replica["master-link-down-time"])
	downAfter, _ := strconv.Atoi(replica["down-after-milliseconds"])
	flags := replica["flags"]
	return !strings.Contains(flags, "s_down") && !strings.Contains(flags, "disconnected") && unlinked <= 10*downAfter
}

// ask keeps only the deadline of ctx, so that a sentinel that the others have outrun keeps its connection.
func (s *sentinel) ask(ctx context.Context, question func(context.Context, *client) error) (err error) {
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithDeadline(s.alive, deadline)
	defer cancel()
	var c *client
	select {
	case c = <-s.idle:
	case <-ctx.Done():
		return fmt.Errorf("the sentinel %s has not answered", s.address)
	}
	if c == nil {
		c, err = connect(ctx, s.address, s.tls, s.sentinelLogin, 0)
		// Sentinels often share the servers' password.
		if store.Permanent(err) && s.sentinelLogin == (login{}) && s.login != (login{}) {
			c, err = connect(ctx, s.address, s.tls, s.login, 0)
		}
	}
	if err == nil {
		err = c.run(ctx, func() error { return question(ctx, c) })
	}
	if err != nil {
		c.close()
		c, err = nil, fmt.Errorf("the sentinel %s: %w", s.address, err)
	}
	s.idle <- c
	return err
}
