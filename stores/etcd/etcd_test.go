package etcd

import (
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storeurl"
)

func TestURLs(t *testing.T) {
	for url, want := range map[string]string{
		"etcd://a":                       "etcd://a:2379/baton",
		"etcd://a/baton/":                "etcd://a:2379/baton",
		"ETCD://u:hunter2@A,[::1]:9/x/y": "etcd://a:2379,[::1]:9/x/y",
	} {
		d, err := store.Open(url, storeurl.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if name := d.Info().Name; name != want || d.Close() != nil {
			t.Errorf("%s is named %s, want %s", url, name, want)
		}
	}
	for url, want := range map[string]string{
		"etcd://":                    "names no etcd server",
		"etcd://https://a:2379":      "add --tls",
		"etcd://a?prefix=x":          "give the prefix as the path",
		"etcd://a?password=hunter2":  "takes no options",
		"etcd://a/x%20y":             "the prefix is not valid",
		"etcd://a/x%2F":              "the prefix is not valid",
		"etcd://a/x//y":              "empty or malformed",
		"etcd://hunter2@a":           "a user and a password together",
		"etcd://:hunter2@a":          "a user and a password together",
		"etcd://u:hunter2@a:99999/x": "port",
	} {
		if _, err := store.Open(url, storeurl.Options{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
}
