package store_test

import (
	"bytes"
	"log/slog"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	_ "github.com/baton-ha/baton/internal/store/filestore"
	"github.com/baton-ha/baton/internal/store/storeurl"
	_ "github.com/baton-ha/baton/internal/store/zkstore"
)

func TestAcceptedForms(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", "/no/such/state")
	for text, want := range map[string]string{
		"a:2181,b:2181,c:2181":   "zk://a:2181,b:2181,c:2181",
		"a,b:2182":               "zk://a:2181,b:2182",
		"a:":                     "zk://a:2181",
		"a:2181, b:2181,":        "zk://a:2181,b:2181",
		"\ufeff a:2181/app\r\n":  "zk://a:2181/app",
		"a:2181,b:2181/app/prod": "zk://a:2181,b:2181/app/prod",
		"a:2181/":                "zk://a:2181",
		"a/app/":                 "zk://a:2181/app",
		"[::1]:2182,[::1]":       "zk://[::1]:2182,[::1]:2181",
		"a:2181;b:2181":          "zk://a:2181,b:2181",
		"zookeeper://a:2181?backup=b:2181,c:2181": "zk://a:2181,b:2181,c:2181",
		"zookeeper://u:p%2Fw@a?backup=b&group=x":  "zk://a:2181,b:2181",
		"zk://u:p@ss$word@a/x":                    "zk://a:2181/x",
		"zk://a:2181,b:2181/mesos":                "zk://a:2181,b:2181/mesos",
		"ZK://A,a/Prod":                           "zk://a:2181/Prod",
		"local":                                   "file:///no/such/state/baton",
		"Local\r":                                 "file:///no/such/state/baton",
		"file:///no/such/dir/":                    "file:///no/such/dir",
		"FILE://localhost/no/such%20dir":          "file:///no/such%20dir",
		"file:///no/such dir":                     "file:///no/such%20dir",
	} {
		s, err := group.Open(text, storeurl.Options{Logger: slog.New(slog.DiscardHandler)})
		if err != nil || s.Name() != want {
			t.Errorf("%q: got %v, %v, want %s", text, s, err, want)
		}
	}
}

func TestRefusedForms(t *testing.T) {
	for text, want := range map[string]string{
		"":                          "empty",
		" \r\n":                     "empty",
		"zk://":                     "no ZooKeeper server",
		"zk:///app":                 "no ZooKeeper server",
		",":                         "no ZooKeeper server",
		"${ZK_HOSTS}":               "not expanded",
		"zk://a/$ENV":               "not expanded",
		"zk://{{ hosts }}":          "not expanded",
		"a//x":                      "empty, '.' or '..'",
		"a/x//":                     "empty, '.' or '..'",
		"a/../x":                    "empty, '.' or '..'",
		"a/x\x00y":                  "forbids",
		"a/zookeeper":               "keeps for itself",
		"a:2181/app,b:2181/app":     `"a:2181,b:2181/app"`,
		"2001:db8::1:2181":          "brackets",
		"[::1":                      "IPv6",
		"a:0":                       "1 to 65535",
		"a:70000":                   "1 to 65535",
		"a:1 b:1":                   "commas",
		"zk+null://a/ledgers":       "zk+null:// is not supported",
		"dns-srv://name/chroot":     "dns-srv:// is not supported",
		"http://user:hunter2@a":     "http:// is not supported",
		"zk://user:hunter2":         "1 to 65535",
		"zk://user:hunter2/x@a":     "%2F",
		"zk://user:hunter2%@a":      "%25",
		"zk://user:hunter2@a:x":     "1 to 65535",
		"zk://a?password=hunter2%":  "malformed",
		"zk://user:hunter2@a/x,b/x": `"a,b/x"`,
		"redis://a":                 `import _ "github.com/baton-ha/baton/stores/redis"`,
		"/var/lib/baton":            "file:///",
		"file://var/lib":            "three slashes",
		"file:state":                "three slashes",
		"file:///dev/null/x":        "is a file",
		strings.Repeat("a,", 9000):  "keep it within",
	} {
		_, err := store.Open(text, storeurl.Options{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestIgnoredOptionsAreNamedWithoutTheirValues(t *testing.T) {
	var log bytes.Buffer
	_, err := store.Open("zookeeper://a?timeout=5&password=hunter2", storeurl.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	if err != nil || !strings.Contains(log.String(), "password,timeout") || strings.Contains(log.String(), "hunter2") {
		t.Fatalf("%v; logged %q", err, log.String())
	}
}

func TestADriverIsLinkedOnlyByItsOwnPackage(t *testing.T) {
	drivers := regexp.MustCompile(`redis/go-redis|jackc/pgx|go-sql-driver/mysql|go\.etcd\.io|google\.golang\.org/grpc|k8s\.io`)
	for packages, want := range map[string]string{
		". ./batonhttp ./batontest ./cron ./fence ./tasks ./zookeeper": "",
		"./stores/redis": "redis/go-redis", "./stores/postgres": "jackc/pgx", "./stores/mysql": "go-sql-driver/mysql",
		"./stores/etcd": "go.etcd.io google.golang.org/grpc", "./stores/kubernetes": "k8s.io",
	} {
		list := exec.Command("go", append([]string{"list", "-deps"}, strings.Fields(packages)...)...)
		list.Dir = "../.."
		out, err := list.Output()
		linked := slices.Compact(slices.Sorted(slices.Values(drivers.FindAllString(string(out), -1))))
		if err != nil || strings.Join(linked, " ") != want {
			t.Errorf("%s links %v, want %q: %v", packages, linked, want, err)
		}
	}
}
