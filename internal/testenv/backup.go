//go:build linux

package testenv

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Backup is an empty store whose data can be saved to a folder, or restored from one, without baton's help.
type Backup struct {
	URL           string
	Save, Restore func(folder string)
}

// NewBackup takes the kinds of NewPlace, and "file".
func NewBackup(t testing.TB, kind string) Backup {
	t.Helper()
	switch kind {
	case "file":
		root := filepath.Join(t.TempDir(), "store")
		return Backup{
			URL:     "file://" + root,
			Save:    func(folder string) { Must(t, os.CopyFS(filepath.Join(folder, kind), os.DirFS(root))) },
			Restore: func(folder string) { Must(t, os.CopyFS(root, os.DirFS(filepath.Join(folder, kind)))) },
		}
	case "redis":
		return redisBackup(t)
	case "etcd":
		return etcdBackup(t)
	case "kubernetes":
		return kubernetesBackup(t)
	case "postgres":
		server, database := SharedPostgres(t), "t"+strings.ToLower(rand.Text())
		server.Query("CREATE DATABASE " + database)
		url := "postgres://baton@" + server.Address + "/" + database
		return sqlBackup(t, kind, url, exec.Command("pg_dump", "--no-owner", "--inserts", url), exec.Command("psql", "-Xq", "-vON_ERROR_STOP=1", url))
	case "mysql":
		place := NewPlace(t, kind)
		login := []string{"--no-defaults", "--skip-ssl", "-h", "127.0.0.1", "-P", Port(place.Address), "-u", "root", place.Name}
		return sqlBackup(t, kind, place.URL(), exec.Command("mariadb-dump", append(login, "--compact")...), exec.Command("mariadb", login...))
	}
	return zooKeeperBackup(t)
}

// notSQL matches the lines of a dump that depend on the tool's version.
var notSQL = regexp.MustCompile(`(?m)^(--.*|\\.*|SET .*|/\*.*|)\n`)

func sqlBackup(t testing.TB, kind, url string, dump, client *exec.Cmd) Backup {
	return Backup{
		URL: url,
		Save: func(folder string) {
			Must(t, os.WriteFile(filepath.Join(folder, kind+".sql"), []byte(notSQL.ReplaceAllString(output(t, dump)+"\n", "")), 0o600))
		},
		Restore: func(folder string) {
			file, err := os.Open(filepath.Join(folder, kind+".sql"))
			Must(t, err)
			defer file.Close()
			client.Stdin = file
			output(t, client)
		},
	}
}

// jsonBackup keeps a store as one object.
func jsonBackup[T any](t testing.TB, kind, url string, read func() map[string]T, write func(name string, value T)) Backup {
	return Backup{
		URL: url,
		Save: func(folder string) {
			data, err := json.MarshalIndent(read(), "", " ")
			Must(t, err)
			Must(t, os.WriteFile(filepath.Join(folder, kind+".json"), append(data, '\n'), 0o600))
		},
		Restore: func(folder string) {
			data, err := os.ReadFile(filepath.Join(folder, kind+".json"))
			Must(t, err)
			var all map[string]T
			Must(t, json.Unmarshal(data, &all))
			for _, name := range slices.Sorted(maps.Keys(all)) {
				write(name, all[name])
			}
		},
	}
}

func redisBackup(t testing.TB) Backup {
	server := StartRedis(t, "appendonly yes", "appendfsync always")
	return jsonBackup(t, "redis", "redis://"+server.Address, func() map[string]map[string]string {
		hashes := make(map[string]map[string]string)
		for key := range strings.FieldsSeq(server.Do("KEYS", "*")) {
			var hash map[string]string
			Must(t, json.Unmarshal([]byte(server.Do("--json", "HGETALL", key)), &hash))
			hashes[key] = hash
		}
		return hashes
	}, func(key string, hash map[string]string) {
		for field, value := range hash {
			server.Do("HSET", key, field, value)
		}
	})
}

func etcdBackup(t testing.TB) Backup {
	server := SharedEtcd(t)
	place := server.Place()
	return jsonBackup(t, "etcd", place.URL(), func() map[string]string {
		var reply struct {
			Kvs []struct {
				Key, Value []byte
				Lease      int64
			}
		}
		Must(t, json.Unmarshal([]byte(server.Ctl("get", "--prefix", "--write-out=json", place.Name+"/")), &reply))
		keys := make(map[string]string)
		for _, kv := range reply.Kvs {
			if kv.Lease == 0 {
				keys[strings.TrimPrefix(string(kv.Key), place.Name)] = string(kv.Value)
			}
		}
		return keys
	}, func(key, value string) { server.Ctl("put", "--", place.Name+key, value) })
}

// kubernetesObject leaves out what the server sets.
type kubernetesObject struct {
	Metadata struct {
		Name        string            `json:"name"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec       Object `json:"spec,omitempty"`
	BinaryData Object `json:"binaryData,omitempty"`
}

func kubernetesBackup(t testing.TB) Backup {
	server := SharedKubernetes(t)
	place := server.Place()
	paths := map[string]string{
		"leases":     "/apis/coordination.k8s.io/v1/namespaces/" + place.Name + "/leases",
		"configmaps": "/api/v1/namespaces/" + place.Name + "/configmaps",
	}
	return jsonBackup(t, "kubernetes", place.URL(), func() map[string][]kubernetesObject {
		all := make(map[string][]kubernetesObject)
		for resource, path := range paths {
			var list struct{ Items []kubernetesObject }
			server.Must("GET", path, nil, &list)
			all[resource] = list.Items
		}
		return all
	}, func(resource string, objects []kubernetesObject) {
		for _, object := range objects {
			server.Must("POST", paths[resource], object, nil)
		}
	})
}

func zooKeeperBackup(t testing.TB) Backup {
	place, admin := NewPlace(t, "zookeeper"), SharedZooKeeper(t).Admin(t)
	admin.Put(place.Name, "")
	return jsonBackup(t, "zookeeper", place.URL(), func() map[string]string {
		nodes := make(map[string]string)
		for _, path := range admin.walk(place.Name + "/baton") {
			if data, stat, err := admin.Get(path); err == nil && stat.EphemeralOwner == 0 {
				nodes[strings.TrimPrefix(path, place.Name)] = string(data)
			}
		}
		return nodes
	}, func(path, data string) {
		// Put would raise the node's version.
		_, err := admin.Create(place.Name+path, []byte(data), 0, WorldACL(PermAll))
		Must(t, err)
	})
}
