package zookeeper

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/zk"
)

// Discovery is a registry of services that Curator's ServiceDiscovery can share. Each instance is a node at BASE/NAME/ID.
type Discovery struct {
	client *Client
	base   string
}

// Discovery returns the registry at a base path. Spring Cloud Zookeeper's is "/services".
func (c *Client) Discovery(base string) *Discovery { return &Discovery{c, base} }

func (d *Discovery) servicePath(name string) (string, error) {
	if name == "" {
		return "", fmt.Errorf("%w: the service's name is empty; give it one", ErrBadPath)
	}
	if strings.Contains(name, "/") {
		return "", fmt.Errorf("%w: the service's name %.200q has a slash; move its first part into the base path", ErrBadPath, name)
	}
	service := below(d.base, name)
	return service, cmp.Or(checkPath(d.base), checkPath(service))
}

// ServiceRegistration keeps an instance registered, as a [Registration] does a node.
type ServiceRegistration struct {
	node       *Registration
	name, id   string
	registered time.Time
}

// Register adds an instance, and adds it again after a lost session. It needs a Name and an Address.
// An empty ID is made at random. If another session has that ID, Register waits for that session to end.
func (d *Discovery) Register(ctx context.Context, instance Instance) (*ServiceRegistration, error) {
	service, err := d.servicePath(instance.Name)
	if err != nil {
		return nil, err
	}
	if strings.Contains(instance.ID, "/") {
		return nil, fmt.Errorf("%w: the ID %.200q has a slash; leave that out", ErrBadPath, instance.ID)
	}
	r := &ServiceRegistration{name: instance.Name, id: cmp.Or(instance.ID, strings.ToLower(rand.Text())), registered: instance.Registered}
	if r.registered.IsZero() {
		r.registered = time.Now()
	}
	data, err := r.encode(instance)
	if err != nil {
		return nil, err
	}
	if r.node, err = d.client.Register(ctx, below(service, r.id), data); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *ServiceRegistration) encode(i Instance) ([]byte, error) {
	i.Name, i.ID, i.Type = cmp.Or(i.Name, r.name), cmp.Or(i.ID, r.id), cmp.Or(i.Type, dynamic)
	if i.Registered.IsZero() {
		i.Registered = r.registered
	}
	data, err := i.encode()
	if i.Name != r.name || i.ID != r.id {
		err = errors.New("its Name and ID cannot change; register another instance")
	}
	if err != nil {
		return nil, fmt.Errorf("register %s of %s: %w", r.id, r.name, err)
	}
	return data, nil
}

// ID returns the instance's ID.
func (r *ServiceRegistration) ID() string { return r.id }

// Update replaces the instance. An empty Name, ID or Registered is as at Register.
// If ctx is done first, the registration goes on trying.
func (r *ServiceRegistration) Update(ctx context.Context, instance Instance) error {
	data, err := r.encode(instance)
	if err != nil {
		return err
	}
	return r.node.Set(ctx, data)
}

// Close removes the instance. If ctx is done first, the client goes on trying.
func (r *ServiceRegistration) Close(ctx context.Context) error { return r.node.Close(ctx) }

// Names returns the sorted names of the services. One may stay for a while after its last instance.
func (d *Discovery) Names(ctx context.Context) ([]string, error) {
	names, err := d.client.Children(ctx, d.base)
	return names, ignore(err, ErrNoNode)
}

// Instances returns a service's instances, the disabled ones too, in the order of their nodes' names.
// One that is malformed, or that an ACL hides, is logged and left out.
func (d *Discovery) Instances(ctx context.Context, name string) ([]Instance, error) {
	service, err := d.servicePath(name)
	if err != nil {
		return nil, err
	}
	var found []*Instance
	err = d.client.readAny(ctx, service, func(ctx context.Context, conn *zk.Conn) error {
		paths, err := conn.Children(ctx, service, nil)
		if found = make([]*Instance, len(paths)); err != nil {
			return ignore(err, ErrNoNode)
		}
		slices.Sort(paths)
		for i, id := range paths {
			paths[i] = below(service, id)
		}
		return conn.GetEach(ctx, paths, func(i int, node zk.Node, err error) error {
			if err == nil {
				found[i] = d.decode(paths[i], node.Data)
			} else if errors.Is(err, ErrDenied) {
				d.logLeftOut(paths[i], err)
			}
			return ignore(ignore(err, ErrNoNode), ErrDenied)
		})
	})
	if err != nil {
		return nil, err
	}
	var instances []Instance
	for _, instance := range found {
		if instance != nil {
			instances = append(instances, *instance)
		}
	}
	return instances, nil
}

// decode returns nil for a malformed instance.
func (d *Discovery) decode(path string, data []byte) *Instance {
	instance, err := decodeInstance(data)
	if err != nil {
		d.logLeftOut(path, err)
		return nil
	}
	return &instance
}

func (d *Discovery) logLeftOut(path string, err error) {
	d.client.log.Warn("leaving out an instance that cannot be read", "path", path, "error", err)
}

// ServiceCache is a copy of a service's instances, which follows the server as a [Cache] does.
type ServiceCache struct {
	discovery *Discovery
	nodes     *Cache

	mu sync.Mutex
	// decoded saves decoding a node, and logging a malformed one, at every call.
	decoded map[string]decodedNode
}

type decodedNode struct {
	data     []byte
	instance *Instance
}

// Cache returns a cache of a service, which need not exist yet.
func (d *Discovery) Cache(name string) (*ServiceCache, error) {
	service, err := d.servicePath(name)
	if err != nil {
		return nil, err
	}
	nodes, err := d.client.ChildrenCache(service)
	if err != nil {
		return nil, err
	}
	return &ServiceCache{discovery: d, nodes: nodes}, nil
}

// Instances is [Discovery.Instances] without I/O. Do not change the bytes of their payloads.
func (c *ServiceCache) Instances() []Instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	nodes := c.nodes.Nodes()
	instances, decoded := make([]Instance, 0, len(nodes)), make(map[string]decodedNode, len(nodes))
	for _, node := range nodes {
		known, found := c.decoded[node.Path]
		if !found || !bytes.Equal(known.data, node.Data) {
			known = decodedNode{node.Data, c.discovery.decode(node.Path, node.Data)}
		}
		if decoded[node.Path] = known; known.instance != nil {
			instances = append(instances, *known.instance)
		}
	}
	c.decoded = decoded
	return instances
}

// Watch yields all the instances once they are loaded, and again whenever they have changed, until ctx is
// done or the cache is closed. A slow reader skips to the latest. If the cache cannot load, only Ready says why.
func (c *ServiceCache) Watch(ctx context.Context) iter.Seq[[]Instance] {
	return func(yield func([]Instance) bool) {
		// Events would cost a pass over all the instances for each one that has changed.
		r := &cacheReader{woken: zk.NewSignal()}
		defer c.nodes.subscribe(r)()
		var last []Instance
		for ctx.Err() == nil && c.nodes.life.Err() == nil {
			c.nodes.mu.RLock()
			ready := c.nodes.ready()
			c.nodes.mu.RUnlock()
			if ready {
				// Even an empty view differs from nil.
				if now := c.Instances(); !reflect.DeepEqual(now, last) {
					if last = now; !yield(slices.Clone(now)) {
						return
					}
				}
			}
			select {
			case <-r.woken:
			case <-ctx.Done():
			case <-c.nodes.life.Done():
			}
		}
	}
}

// Ready waits until the cache has loaded, as [Cache.Ready] does.
func (c *ServiceCache) Ready(ctx context.Context) error { return c.nodes.Ready(ctx) }

// Stale reports whether the instances may be out of date, as [Cache.Stale] does.
func (c *ServiceCache) Stale() bool { return c.nodes.Stale() }

// Close stops following the server, and ends the iterators.
func (c *ServiceCache) Close() { c.nodes.Close() }
