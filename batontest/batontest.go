// Package batontest helps to test programs that use baton, with no server and no
// files. Its clients run the real election on a store in memory, and work inside
// a [testing/synctest] bubble, where leases pass in no time.
package batontest

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/memstore"
	"github.com/baton-ha/baton/internal/store/storeurl"
)

const scheme = "batontest"

// opening passes a connection through baton.Open, which takes only a URL.
var opening sync.Map

func init() {
	store.Register(scheme, func(key string, _ storeurl.Options) (store.Driver, error) {
		if connection, ok := opening.LoadAndDelete(key); ok {
			return connection.(store.Driver), nil
		}
		return nil, errors.New("get a client from a batontest.Store")
	})
}

// Store is a store in memory that lasts for one test.
type Store struct {
	t      testing.TB
	server *memstore.Server
}

// NewStore returns an empty store.
func NewStore(t testing.TB) *Store {
	began := time.Now()
	return &Store{t: t, server: memstore.NewServer(func() time.Duration { return time.Since(began) })}
}

// Client returns a new client, which stands for one process. It is closed when
// the test ends, and logs nothing unless an option says so.
func (s *Store) Client(options ...baton.Option) *baton.Client {
	s.t.Helper()
	key := rand.Text()
	opening.Store(key, s.server.Connect())
	quiet := baton.WithLogger(slog.New(slog.DiscardHandler))
	client, err := baton.Open(scheme+"://"+key, append([]baton.Option{quiet}, options...)...)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = client.Close() })
	return client
}

func connection(client *baton.Client) *memstore.Client {
	connection, ok := client.Group("").Driver().(*memstore.Client)
	if !ok {
		panic("batontest: the client is not from this store")
	}
	return connection
}

// Disconnect cuts a client off. If that lasts, its members lose their terms with
// [baton.ErrTermLost], and others take over when the lease has run out.
func (s *Store) Disconnect(client *baton.Client) { connection(client).Disconnect() }

// Reconnect undoes [Store.Disconnect].
func (s *Store) Reconnect(client *baton.Client) { connection(client).Reconnect() }

// Handover makes a group's active member step down with [baton.ErrHandover].
func (s *Store) Handover(group string) { s.server.DeleteMarker(group) }

// Term returns a valid term and its context, to call a work function with
// directly. The term lasts until the test ends or lose is called, after which
// its check fails and its context is done with [baton.ErrTermLost].
func Term(t testing.TB) (ctx context.Context, term *baton.Term, lose func()) {
	t.Helper()
	const group = "test"
	s := NewStore(t)
	// An hour's lease outlasts any pause at a breakpoint.
	member, err := s.Client().Group(group).NewMember(baton.Config{ID: "test", Lease: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	runCtx, leave := context.WithCancel(context.Background())
	began, lost, left := make(chan struct{}), make(chan struct{}), make(chan struct{})
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		defer close(left)
		_ = member.Run(runCtx, func(_ context.Context, granted *baton.Term) error {
			term = granted
			close(began)
			<-lost
			return nil
		})
	}()
	<-began
	lose = sync.OnceFunc(func() {
		leave()
		close(lost)
		<-left
		cancel(baton.ErrTermLost)
	})
	t.Cleanup(lose)
	return ctx, term, lose
}
