//go:build linux

package zk

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/zk/proto"
)

// watchModel has each watch behave as if it were alone. Java's client does not, before
// 3.9: there, a path's later watch replaces one of another kind.
type watchModel struct {
	watches []modelWatch
	want    []string
}

type modelWatch struct {
	id      int
	kind    watchKind
	path    string
	watcher *Watcher
}

func (w modelWatch) told(change Change) string { return fmt.Sprintf("%d: %+v", w.id, change) }

// changed takes in a write to a node.
func (m *watchModel) changed(change Change) {
	listed := change.Created || change.Deleted
	m.watches = slices.DeleteFunc(m.watches, func(w modelWatch) bool {
		switch own := w.path == change.Path; {
		case own && w.kind == childWatch && change.Deleted:
			m.want = append(m.want, w.told(Change{Path: w.path, Children: true, Deleted: true}))
		case own && w.kind != childWatch, w.kind == recursiveWatch && strings.HasPrefix(change.Path, w.path+"/"):
			m.want = append(m.want, w.told(change))
		case listed && w.path == path.Dir(change.Path) && w.kind&(childWatch|persistentWatch) != 0:
			m.want = append(m.want, w.told(Change{Path: w.path, Children: true}))
		default:
			return false
		}
		return w.kind&oneTime != 0
	})
}

func TestWatchesOfEveryKindShareAPathAsIfEachWereAlone(t *testing.T) {
	playWatches(t, testenv.SharedZooKeeper(t), rand.New(rand.NewPCG(0, 0)))
}

func playWatches(t *testing.T, server *testenv.ZooKeeper, random *rand.Rand) {
	relay, admin, ctx := testenv.NewRelay(t, server.Address), server.Admin(t), testenv.Context(t)
	client, conn := lastingClient(t, relay.Address)
	var model watchModel
	var mu sync.Mutex
	var got, steps []string
	names := []string{"/a", "/a/b", "/a/b/c", "/a/d"}
	write := func(name string) {
		change := Change{Path: conn.Abs(name)}
		var err error
		switch random.IntN(4) {
		case 0:
			_, err = admin.Set(change.Path, nil, AnyVersion)
		case 1:
			change.Deleted, err = true, admin.Delete(change.Path, AnyVersion)
		default:
			change.Created = true
			_, err = admin.Create(change.Path, nil, 0, testenv.WorldACL(testenv.PermAll))
		}
		if err == nil {
			steps = append(steps, fmt.Sprintf("%+v", change))
			model.changed(change)
		}
	}
	watch := func(id int, name string) {
		w := modelWatch{id: id, kind: 1 << random.IntN(4), path: conn.Abs(name)}
		w.watcher = &Watcher{Tell: func(change Change) {
			mu.Lock()
			defer mu.Unlock()
			got = append(got, w.told(change))
		}}
		var err error
		switch {
		case w.kind&lasting != 0:
			err = conn.AddWatch(ctx, name, w.kind == recursiveWatch, w.watcher)
		case w.kind == childWatch:
			_, err = conn.Children(ctx, name, w.watcher)
		case random.IntN(2) == 0:
			_, err = conn.Get(ctx, name, w.watcher)
		default:
			_, _, err = conn.Exists(ctx, name, w.watcher)
		}
		if !errors.Is(err, ErrNoNode) {
			testenv.Must(t, err)
			steps, model.watches = append(steps, fmt.Sprintf("watch %d of kind %d on %s", id, w.kind, name)), append(model.watches, w)
		}
	}
	events := 0
	for id := range 400 {
		switch name, choice := names[random.IntN(len(names))], random.IntN(100); {
		case choice < 2:
			steps = append(steps, "reconnect")
			model.watches = slices.DeleteFunc(model.watches, func(w modelWatch) bool { return w.kind&lasting != 0 })
			whileAway(relay, func() { write(name) })
			conn = nextConn(t, client, conn)
		case choice < 20 && len(model.watches) > 0:
			i := random.IntN(len(model.watches))
			steps = append(steps, fmt.Sprint("forget ", model.watches[i].id))
			client.Forget(model.watches[i].watcher)
			model.watches = slices.Delete(model.watches, i, i+1)
		case choice < 55:
			watch(id, name)
		default:
			write(name)
		}
		testenv.Must(t, conn.Ping(ctx))
		mu.Lock()
		fired := slices.Sorted(slices.Values(got))
		got = nil
		mu.Unlock()
		if slices.Sort(model.want); !slices.Equal(fired, model.want) {
			t.Fatalf("after\n%s\nwant %q\ngot  %q", strings.Join(steps[max(0, len(steps)-30):], "\n"), model.want, fired)
		}
		events, model.want = events+len(fired), nil
	}
	if events < 50 {
		t.Errorf("there were only %d events", events)
	}
	for _, w := range model.watches {
		client.Forget(w.watcher)
	}
	awaitWatches(t, server, 0)
}

func TestAListOfChildrenHearsOfOneThatARecursiveWatchCannotSee(t *testing.T) {
	server, ctx := testenv.SharedZooKeeper(t), testenv.Context(t)
	admin := server.Admin(t)
	for _, order := range [][]proto.Op{{proto.OpAddWatch, proto.OpGetChildren}, {proto.OpGetChildren, proto.OpAddWatch}} {
		_, conn := lastingClient(t, server.Address)
		list, changed := NewWatcher()
		for _, op := range order {
			var err error
			if op == proto.OpAddWatch {
				err = conn.AddWatch(ctx, "/", true, &Watcher{Fire: func() {}})
			} else {
				_, err = conn.Children(ctx, "/", list)
			}
			testenv.Must(t, err)
		}
		testenv.Must(t, conn.Ping(ctx))
		if len(changed) > 0 {
			t.Fatal("the watch has fired before any change")
		}
		_, err := admin.Create(conn.Abs("/hidden"), nil, 0, testenv.WorldACL(testenv.PermAdmin))
		testenv.Must(t, errors.Join(err, conn.Ping(ctx)))
		if len(changed) == 0 {
			t.Errorf("the watch has not fired, after requests of types %v", order)
		}
	}
}
