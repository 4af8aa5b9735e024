package fence

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/baton-ha/baton/internal/format"
)

// Gate fences a service that is one process, such as a file server. It lets in the
// requests of one token at a time. A service with several processes needs its mark
// where its data is.
type Gate struct {
	file markFile

	mu     sync.Mutex
	mark   int64
	closed bool
	inside map[*visit]bool
}

// visit is a request that has passed the check.
type visit struct {
	token int64
	evict context.CancelCauseFunc
	left  chan struct{}
}

// OpenGate returns a gate whose mark is kept in a file, which need not exist yet.
func OpenGate(path string) (*Gate, error) {
	file, mark, err := openMarkFile(path)
	if err != nil {
		return nil, err
	}
	return &Gate{file: file, mark: mark, inside: make(map[*visit]bool)}, nil
}

// Close turns new requests away, waits for those inside, and frees the file.
func (g *Gate) Close() error {
	g.mu.Lock()
	g.closed = true
	inside := g.below(g.mark + 1)
	g.mu.Unlock()
	for _, v := range inside {
		<-v.left
	}
	return g.file.lock.Close()
}

func (g *Gate) below(token int64) (visits []*visit) {
	for v := range g.inside {
		if v.token < token {
			visits = append(visits, v)
		}
	}
	return visits
}

// Do calls work unless token is stale, for a protocol other than HTTP. A higher
// token ends work's context with a [StaleError], and waits for it to return.
func (g *Gate) Do(ctx context.Context, token int64, work func(context.Context) error) error {
	if err := format.ValidateToken(token); err != nil {
		return err
	}
	ctx, evict := context.WithCancelCause(ctx)
	defer evict(nil)
	v := &visit{token: token, evict: evict, left: make(chan struct{})}
	earlier, err := g.enter(v)
	if err != nil {
		return err
	}
	defer g.leave(v)
	for _, other := range earlier {
		select {
		case <-other.left:
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return work(ctx)
}

// enter returns the visits that must end before v may act.
func (g *Gate) enter(v *visit) ([]*visit, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.closed:
		return nil, errors.New("the gate is closed")
	case v.token < g.mark:
		return nil, &StaleError{Token: v.token, Mark: g.mark}
	case v.token > g.mark:
		// On disk first, or a restart would let the former member back in.
		if err := g.file.write(v.token); err != nil {
			return nil, fmt.Errorf("store the mark: %w", err)
		}
		g.mark = v.token
	}
	earlier := g.below(v.token)
	for _, other := range earlier {
		other.evict(&StaleError{Token: other.token, Mark: g.mark})
	}
	g.inside[v] = true
	return earlier, nil
}

func (g *Gate) leave(v *visit) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.inside, v)
	close(v.left)
}
