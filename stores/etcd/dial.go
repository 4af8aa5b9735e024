package etcd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/kvstore"
)

const (
	// maxHeadStart is how long a silent server keeps a dial from the next.
	maxHeadStart = 100 * time.Millisecond
	// maxSurvey is how long a silent server delays the first connection to a cluster.
	maxSurvey = 300 * time.Millisecond
)

// attempt is the outcome of connecting to one server.
type attempt struct {
	index int
	conn  *conn
	err   error
}

// race connects to the servers one after another, without waiting for those before.
type race struct {
	*backend
	ctx   context.Context
	first int
	// started and ended count attempts.
	started, ended int
	outcomes       chan attempt
	running        sync.WaitGroup
}

// dial connects to the first server that shows that it has a quorum.
func (b *backend) dial(ctx context.Context) (kvstore.Conn, error) {
	// It ends a little early, so that the error can name the causes.
	ctx, cancel := context.WithTimeout(ctx, timeLeft(ctx)*7/8)
	r := &race{backend: b, ctx: ctx, first: int(b.preferred.Load()), outcomes: make(chan attempt, len(b.servers))}
	defer r.closeLosers()
	defer cancel()
	winner, err := r.winner()
	if err != nil {
		return nil, err
	}
	if winner.cluster != b.cluster.Load() {
		if err := r.checkOneCluster(winner); err != nil {
			winner.Close()
			return nil, err
		}
		b.cluster.Store(winner.cluster)
	}
	b.preferred.Store(int64(winner.index))
	return winner, nil
}

func timeLeft(ctx context.Context) time.Duration {
	deadline, _ := ctx.Deadline()
	return time.Until(deadline)
}

// startNext reports false if no server is left.
func (r *race) startNext() bool {
	if r.started == len(r.servers) {
		return false
	}
	index := (r.first + r.started) % len(r.servers)
	r.started++
	r.running.Go(func() {
		c, err := r.connect(r.ctx, index)
		r.outcomes <- attempt{index, c, err}
	})
	return true
}

func (r *race) winner() (*conn, error) {
	headStart := min(timeLeft(r.ctx)/time.Duration(2*len(r.servers)), maxHeadStart)
	var causes []string
	var refusal error
	for r.startNext() || r.ended < r.started {
		select {
		case a := <-r.outcomes:
			if r.ended++; a.err == nil {
				return a.conn, nil
			} else if store.Permanent(a.err) {
				refusal = fmt.Errorf("%s: %w", r.servers[a.index], a.err)
			}
			causes = append(causes, fmt.Sprintf("%s: %v", r.servers[a.index], a.err))
		case <-time.After(headStart):
		}
	}
	if refusal != nil {
		return nil, refusal
	}
	return nil, errors.New("no etcd server serves: " + strings.Join(causes, "; "))
}

// checkOneCluster asks the other servers too. If the URL named two clusters, each could have an active member.
func (r *race) checkOneCluster(winner *conn) error {
	for more := true; more; {
		more = r.startNext()
	}
	for enough := time.After(min(timeLeft(r.ctx)/3, maxSurvey)); r.ended < r.started; {
		select {
		case a := <-r.outcomes:
			if r.ended++; a.err != nil {
				continue
			}
			if a.conn.Close(); a.conn.cluster != winner.cluster {
				return errTwoClusters(winner, a.conn)
			}
		case <-enough:
			return nil
		}
	}
	return nil
}

func errTwoClusters(a, b *conn) error {
	return fmt.Errorf("the URL is %w: %s and %s belong to different etcd clusters; name the servers of only one", store.ErrRefused, a.address(), b.address())
}

func (r *race) closeLosers() {
	r.running.Wait()
	for len(r.outcomes) > 0 {
		if a := <-r.outcomes; a.err == nil {
			a.conn.Close()
		}
	}
}
