package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/kvstore"
)

// sentinels are those of the URL, and any more that these know. The library's own client would
// believe the first that answers, which may be one that is cut off together with an old master.
type sentinels struct {
	*backend
	all []*sentinel
}

// contact has no ID if it is from the URL. Another's address may have passed to a sentinel of other servers.
type contact struct{ address, id string }

type sentinel struct {
	*backend
	contact
	// idle holds the connection, or nil for none, while no question is under way.
	idle  chan *client
	alive context.Context
	end   context.CancelFunc
}

// view is what a sentinel says of the master.
type view struct {
	// id is the same for all addresses of a sentinel.
	id         string
	master     string
	replicasUp int
	replicas   []map[string]string
	// others are the other sentinels that it knows.
	others []contact
	err    error
}

// newSentinels starts with those that the last connection knew, because the URL's may be down by now.
func newSentinels(b *backend) *sentinels {
	set := &sentinels{backend: b}
	for _, address := range b.servers {
		set.add(contact{address: address})
	}
	if learnt := b.learnt.Load(); learnt != nil {
		set.add(*learnt...)
	}
	return set
}

// add returns those that are new.
func (set *sentinels) add(contacts ...contact) []*sentinel {
	known := len(set.all)
	for _, c := range contacts {
		if !slices.ContainsFunc(set.all, func(s *sentinel) bool { return s.contact == c || s.contact == contact{address: c.address} }) {
			s := &sentinel{backend: set.backend, contact: c, idle: make(chan *client, 1)}
			s.alive, s.end = context.WithCancel(context.Background())
			s.idle <- nil
			set.all = append(set.all, s)
		}
	}
	return set.all[known:]
}

func (set *sentinels) close() {
	if set == nil {
		return
	}
	for _, s := range set.all {
		s.close()
	}
}

func (s *sentinel) close() {
	s.end()
	(<-s.idle).close()
}

// keep forgets the sentinels that neither the URL nor a voter has named.
func (set *sentinels) keep(learnt []contact) {
	set.learnt.Store(&learnt)
	set.all = slices.DeleteFunc(set.all, func(s *sentinel) bool {
		gone := s.id != "" && !slices.Contains(learnt, s.contact)
		if gone {
			s.close()
		}
		return gone
	})
}

// agree returns as soon as a majority has named one master. Like a failover, it needs most of
// the sentinels that a voter knows.
func (set *sentinels) agree(ctx context.Context) (view, error) {
	views, done, asked := make(chan view), make(chan struct{}), 0
	defer close(done)
	ask := func(some []*sentinel) {
		for _, s := range some {
			asked++
			go func() {
				select {
				case views <- s.look(ctx):
				case <-done:
				}
			}()
		}
	}
	ask(set.all)
	voters, voted := len(set.servers), make(map[string]bool)
	votes, replicasUp := make(map[string]int), make(map[string]int)
	var failures []error
	var answers []string
	var learnt []contact
	for ; asked > 0; asked-- {
		v := <-views
		if v.err != nil {
			if answers = append(answers, v.err.Error()); store.Permanent(v.err) {
				failures = append(failures, v.err)
			}
			continue
		} else if voted[v.id] {
			continue
		}
		if voted[v.id], voters = true, max(voters, len(v.others)+1); len(v.others) >= len(set.servers) {
			learnt = append(learnt, v.others...)
			ask(set.add(v.others...))
		}
		answers, replicasUp[v.master] = append(answers, "one names "+v.master), max(replicasUp[v.master], v.replicasUp)
		if votes[v.master]++; votes[v.master] > voters/2 {
			set.keep(learnt)
			return view{master: v.master, replicasUp: replicasUp[v.master]}, nil
		}
	}
	if len(set.all)-len(failures) <= voters/2 && len(failures) > 0 {
		return view{}, failures[0]
	}
	return view{}, fmt.Errorf("no majority of the %d sentinels names one master: %s", voters, strings.Join(answers, "; "))
}

func (s *sentinel) look(ctx context.Context) (v view) {
	v.err = s.ask(ctx, func(ctx context.Context, c *client) error {
		var master, replicas, others, id *redis.Cmd
		_, err := c.Pipelined(ctx, func(batch redis.Pipeliner) error {
			master, replicas = batch.Do(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", s.master), batch.Do(ctx, "SENTINEL", "REPLICAS", s.master)
			others, id = batch.Do(ctx, "SENTINEL", "SENTINELS", s.master), batch.Do(ctx, "SENTINEL", "MYID")
			return nil
		})
		if v.id, _ = id.Text(); isAnswer(id.Err()) {
			// Redis 6.0 lacks MYID.
			v.id, err = c.socket.RemoteAddr().String(), cmp.Or(master.Err(), replicas.Err(), others.Err())
		} else if id.Err() == nil && s.id != "" && s.id != v.id {
			return errors.New("another has taken its address")
		}
		address, _ := master.StringSlice()
		switch {
		case errors.Is(master.Err(), redis.Nil):
			return kvstore.Refused(fmt.Errorf("it knows no master named %q", s.master), "use the name in its sentinel monitor line")
		case redis.HasErrorPrefix(err, "unknown command") || err == nil && len(address) != 2:
			return kvstore.Refused(errors.New("it is not a sentinel"), "give the sentinels' addresses, whose usual port is 26379")
		case redis.HasErrorPrefix(err, "NOPERM"):
			return kvstore.Refused(errors.New("it hides the master, its replicas or the other sentinels"), "let the user run SENTINEL GET-MASTER-ADDR-BY-NAME, REPLICAS, SENTINELS and MYID")
		case err != nil:
			return err
		}
		peers, _ := others.Slice()
		for _, item := range peers {
			other := fields(item)
			v.others = append(v.others, contact{net.JoinHostPort(other["ip"], other["port"]), other["runid"]})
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
