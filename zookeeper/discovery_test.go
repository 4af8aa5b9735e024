//go:build linux

package zookeeper_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/zookeeper"
)

func describeInstances(instances []zookeeper.Instance) string {
	var lines []string
	for _, i := range instances {
		lines = append(lines, fmt.Sprintf("%s %s %s %d %d %s %d %s %t %s",
			i.Name, i.ID, i.Address, i.Port, i.SSLPort, i.Payload, max(i.Registered.UnixMilli(), 0), i.Type, !i.Disabled, i.URI()))
	}
	return strings.Join(lines, "\n")
}

// watchPorts notes the IDs and ports in each view of a service.
func (s site) watchPorts(d *zookeeper.Discovery, name string) *journal {
	cache, err := d.Cache(name)
	s.must(err)
	views := new(journal)
	go func() {
		for instances := range cache.Watch(s.ctx) {
			var view []string
			for _, i := range instances {
				view = append(view, fmt.Sprint(i.ID, ":", i.Port))
			}
			views.add(fmt.Sprint(view))
		}
	}()
	return views
}

func TestAnInstanceIsRegisteredUpdatedAndRemoved(t *testing.T) {
	s := newSite(t)
	c := s.client()
	d := c.Discovery("/services")
	names, err := d.Names(s.ctx)
	equal(t, "the names at first", fmt.Sprint(names, err), "[] <nil>")
	instances, err := d.Instances(s.ctx, "web")
	equal(t, "the instances at first", fmt.Sprint(instances, err), "[] <nil>")
	views := s.watchPorts(s.client().Discovery("/services"), "web")
	views.await(t, "[]")

	before := time.Now().Truncate(time.Millisecond)
	r, err := d.Register(s.ctx, zookeeper.Instance{Name: "web", Address: "127.0.0.1", Port: 80})
	s.must(err)
	views.await(t, "["+r.ID()+":80]")
	first, err := d.Instances(s.ctx, "web")
	s.must(err)
	equal(t, "that it has the time of registering", first[0].Registered.Before(before), false)
	s.must(r.Update(s.ctx, zookeeper.Instance{Address: "127.0.0.1", Port: 81, Disabled: true}))
	views.await(t, "["+r.ID()+":81]")
	equal(t, "the node", s.data(c, "/services/web/"+r.ID()), fmt.Sprintf(`{"name":"web","id":%q,"address":"127.0.0.1","port":81,"sslPort":null,`+
		`"payload":null,"registrationTimeUTC":%d,"serviceType":"DYNAMIC","uriSpec":null,"enabled":false}`, r.ID(), first[0].Registered.UnixMilli()))
	err = r.Update(s.ctx, zookeeper.Instance{ID: "other", Address: "127.0.0.1"})
	equal(t, "that a new ID is refused", strings.Contains(fmt.Sprint(err), "cannot change"), true)
	names, err = d.Names(s.ctx)
	equal(t, "the names", fmt.Sprint(names, err), "[web] <nil>")
	s.must(r.Close(s.ctx))
	views.await(t, "[]")
}

func TestInstancesThatCannotBeReadHideNoOthers(t *testing.T) {
	s := newSite(t)
	c := s.client()
	const springPayload = `{"@class":"org.springframework.cloud.zookeeper.discovery.ZookeeperInstance","id":"web-1","name":"web","metadata":{"instance_status":"UP"}}`
	for id, data := range map[string]string{
		"a-empty": "", "b-text": "127.0.0.1:80", "c-null": "null", "d-cut": `{"name":"web","id":"d"`, "e-nameless": "{}",
		"f-port": `{"name":"web","id":"f","port":1e99}`, "g-deep": strings.Repeat("[", 100_000),
		"spring": `{"name":"web","id":"spring","address":"127.0.0.1","port":8080,"sslPort":null,"payload":` + springPayload +
			`,"registrationTimeUTC":1700000000123,"serviceType":"DYNAMIC","uriSpec":{"parts":[{"value":"scheme","variable":true},` +
			`{"value":"://","variable":false},{"value":"address","variable":true},{"value":":","variable":false},{"value":"port","variable":true}]}}`,
		"typed": "\ufeff{\r\n" + `"name": "web", "id": "typed", "sslPort": "443", "registrationTimeUTC": 1700000000123.5, "enabled": false, "new": 1,` +
			`"serviceType": "STATIC", "uriSpec": {"parts": [{"value": "scheme", "variable": true}, {"value": ":{x}"}]}}` + "\r\n",
	} {
		s.create(c, "/services/web/"+id, data)
	}
	_, err := c.Create(s.ctx, "/services/web/hidden", []byte(`{"name":"web","id":"hidden"}`),
		zookeeper.CreateOptions{ACL: []zookeeper.ACL{zookeeper.Digest(zookeeper.PermAll, "other", "secret")}})
	s.must(err)
	want := "web spring 127.0.0.1 8080 0 " + springPayload + " 1700000000123 DYNAMIC true http://127.0.0.1:8080\n" +
		"web typed  0 443  1700000000123 STATIC false https:{x}"

	instances, err := c.Discovery("/services").Instances(s.ctx, "web")
	s.must(err)
	equal(t, "the instances", describeInstances(instances), want)
	cache, err := c.Discovery("/services").Cache("web")
	s.must(err)
	s.must(cache.Ready(s.ctx))
	equal(t, "the cached instances", describeInstances(cache.Instances()), want)
	equal(t, "that the cache is stale", cache.Stale(), false)
	cache.Close()
	equal(t, "that a closed cache is stale", cache.Stale(), true)
}

func TestABadInstanceIsNotRegistered(t *testing.T) {
	s := newSite(t)
	d := s.client().Discovery("/services")
	for want, spoil := range map[string]func(*zookeeper.Instance){
		"name is empty":    func(i *zookeeper.Instance) { i.Name = "" },
		`without "."`:      func(i *zookeeper.Instance) { i.Name = ".." },
		"the base path":    func(i *zookeeper.Instance) { i.Name = "a/b" },
		"has a slash":      func(i *zookeeper.Instance) { i.ID = "a/b" },
		"Address is empty": func(i *zookeeper.Instance) { i.Address = "" },
		"from 1 to 65535":  func(i *zookeeper.Instance) { i.SSLPort = 65536 },
		"is not JSON":      func(i *zookeeper.Instance) { i.Payload = json.RawMessage("text") },
		"stray brace":      func(i *zookeeper.Instance) { i.URISpec = "{scheme://{address}" },
		"only DYNAMIC":     func(i *zookeeper.Instance) { i.Type = "STATIC" },
		"too large":        func(i *zookeeper.Instance) { i.Address = strings.Repeat("a", 2<<20) },
	} {
		instance := zookeeper.Instance{Name: "web", Address: "127.0.0.1"}
		spoil(&instance)
		if _, err := d.Register(s.ctx, instance); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	names, err := d.Names(s.ctx)
	equal(t, "the names", fmt.Sprint(names, err), "[] <nil>")
}
