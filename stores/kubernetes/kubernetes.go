// Package kubernetes lets [github.com/baton-ha/baton.Open] use kubernetes://NAMESPACE, and
// kubernetes:// for the pod's own namespace:
//
//	import _ "github.com/baton-ha/baton/stores/kubernetes"
//
// It finds its credentials as kubectl and pods do. A group's record is a Lease, which it can
// share with client-go's leaderelection. Each member has a Lease too, and each value a ConfigMap.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/kubeclient"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/support/clock"
)

const (
	// closeTimeout bounds the wait for a server that is out of reach. The registrations then run out instead.
	closeTimeout = 500 * time.Millisecond
	// parallel is the most requests that one call has under way.
	parallel = 16
)

type driver struct {
	name, namespace string
	// records has connections of its own, so that no large value or list holds up a renewal.
	records, others *kubeclient.Client
	// origin is the time of day at the lease clock's zero.
	origin time.Time
	// maxEntries is lowered by tests.
	maxEntries int
	watches    store.Watches
	heartbeats store.Heartbeats
	log        *slog.Logger
	// warned has the texts that warnOnce has logged.
	warned sync.Map
	// open is done once the driver is closed.
	open    context.Context
	close   context.CancelFunc
	running sync.WaitGroup

	mu         sync.Mutex
	connection *connection
	// nextWatch is the earliest start of a watch, after one has failed.
	nextWatch time.Time
	// own has this client's registrations, by their Leases' names.
	own map[string]*registration
	// unswept has, by group, the versions from which swaps were sent that end Puts and are not known to have done so.
	unswept map[string]map[string]bool
	// copying has a channel for each entry of a history that is on its way, which is closed at its end.
	copying map[<-chan struct{}]bool
	// failedPuts counts, by group, those whose last write may yet land.
	failedPuts map[string]int
}

func init() { store.Register(storeurl.Kubernetes, open) }

func open(text string, options storeurl.Options) (store.Driver, error) {
	place, err := kubeclient.ParseURL(text)
	if err != nil {
		return nil, err
	}
	if options.User != "" || options.Password != "" || options.TLS != nil {
		return nil, errors.New("a Kubernetes store takes its credentials and certificates from the pod or a kubeconfig; remove those settings")
	}
	config, err := kubeclient.Find(place.Kubeconfig, place.Context)
	if err != nil {
		return nil, err
	}
	d := &driver{
		namespace: cmp.Or(place.Namespace, config.Namespace), maxEntries: maxEntries, origin: time.Now().Add(-clock.Now()).UTC(),
		log: cmp.Or(options.Logger, slog.Default()), copying: make(map[<-chan struct{}]bool),
		own: make(map[string]*registration), unswept: make(map[string]map[string]bool), failedPuts: make(map[string]int),
	}
	if d.records, err = config.NewClient(); err != nil {
		return nil, err
	}
	if d.others, err = config.NewClient(); err != nil {
		return nil, err
	}
	d.name = nameOf(d.namespace, place)
	d.open, d.close = context.WithCancel(context.Background())
	d.connection = newConnection(d.open, 1, false)
	return d, nil
}

// nameOf keeps the options, which tell one cluster's namespace from another's.
func nameOf(namespace string, place kubeclient.URL) string {
	shown := make(url.Values)
	for name, value := range map[string]string{"context": place.Context, "kubeconfig": place.Kubeconfig} {
		if value != "" {
			shown.Set(name, value)
		}
	}
	return (&url.URL{Scheme: storeurl.Kubernetes, Host: namespace, RawQuery: shown.Encode()}).String()
}

func (d *driver) Info() store.Info { return store.Info{Name: d.name} }

// now is the time of day, but never steps back. To client-go, a renewal that shows a second
// which it has seen before is no renewal.
func (d *driver) now() time.Time { return d.origin.Add(clock.Now()) }

// warnOnce reports the refusal of a request whose error reaches no caller.
func (d *driver) warnOnce(effect string, err error) {
	if !errors.Is(err, store.ErrRefused) {
		return
	}
	if _, logged := d.warned.LoadOrStore(effect, true); !logged {
		d.log.Warn(effect, "store", d.name, "error", err)
	}
}

// spawn runs a task that ends with the driver. It needs d.mu, so that Close misses none.
func (d *driver) spawn(task func()) {
	if d.open.Err() == nil {
		d.running.Go(task)
	}
}

func (d *driver) Close() error {
	// The next takeover overwrites the Lease's entry, so a process that ends at once must still copy it.
	d.mu.Lock()
	copying, deadline := slices.Collect(maps.Keys(d.copying)), time.Now().Add(closeTimeout)
	d.mu.Unlock()
	for _, done := range copying {
		awaitUntil(deadline, done)
	}

	d.mu.Lock()
	d.close()
	var names []string
	for _, r := range d.own {
		names = append(names, r.name)
	}
	clear(d.own)
	d.mu.Unlock()
	d.running.Wait()

	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = each(names, func(_ int, name string) error {
		_, _ = d.others.Do(ctx, request{Verb: kubeclient.Delete, Resource: kubeclient.Leases, Namespace: d.namespace, Name: name}, nil)
		return nil
	})
	d.records.Disconnect()
	d.others.Disconnect()
	return nil
}
