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

	mu       sync.Mutex
	mark     int64
	closed   bool
	admitted map[*request]bool
}

// request is a call of Do that has passed the check.
type request struct {
	token int64
	evict context.CancelCauseFunc
	done  chan struct{}
}

// OpenGate returns a gate whose mark is kept in a file, which need not exist yet.
func OpenGate(path string) (*Gate, error) {
	file, mark, err := openMarkFile(path)
	if err != nil {
		return nil, err
	}
	return &Gate{file: file, mark: mark, admitted: make(map[*request]bool)}, nil
}

// Close refuses new requests, waits for the admitted ones, and unlocks the file.
func (g *Gate) Close() error {
	g.mu.Lock()
	g.closed = true
	admitted := g.below(g.mark + 1)
	g.mu.Unlock()
	for _, r := range admitted {
		<-r.done
	}
	return g.file.lock.Close()
}

func (g *Gate) below(token int64) (requests []*request) {
	for r := range g.admitted {
		if r.token < token {
			requests = append(requests, r)
		}
	}
	return requests
}

// Do calls work unless token is stale, for a protocol other than HTTP. A higher
// token ends work's context with a [StaleError], and waits for it to return.
func (g *Gate) Do(ctx context.Context, token int64, work func(context.Context) error) error {
	if err := format.ValidateToken(token); err != nil {
		return err
	}
	ctx, evict := context.WithCancelCause(ctx)
	defer evict(nil)
	r := &request{token: token, evict: evict, done: make(chan struct{})}
	earlier, err := g.enter(r)
	if err != nil {
		return err
	}
	defer g.leave(r)
	for _, other := range earlier {
		select {
		case <-other.done:
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return work(ctx)
}

// enter returns the requests that must end before r may act.
func (g *Gate) enter(r *request) ([]*request, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.closed:
		return nil, errors.New("the gate is closed")
	case r.token < g.mark:
		return nil, &StaleError{Token: r.token, Mark: g.mark}
	case r.token > g.mark:
		// On disk first, or a restart would let the former member back in.
		if err := g.file.write(r.token); err != nil {
			return nil, fmt.Errorf("store the mark: %w", err)
		}
		g.mark = r.token
	}
	earlier := g.below(r.token)
	for _, other := range earlier {
		other.evict(&StaleError{Token: other.token, Mark: g.mark})
	}
	g.admitted[r] = true
	return earlier, nil
}

func (g *Gate) leave(r *request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.admitted, r)
	close(r.done)
}
