//go:build linux && interop

package zk

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
)

// scriptWriter draws commands for a commandRunner. It learns from the answers, so that most of them succeed.
type scriptWriter struct {
	*rand.Rand
	// nodes probably exist.
	nodes []string
	// watches are the live watchers. A watcher's name is its kind, a number, "@" and its path.
	watches map[string]bool
}

// hiddenName is the only one whose ACL may forbid reads. No one-time watch is set on
// such a node: the server uses that up without an event, and no client can know.
const hiddenName = "hidden"

func drawFrom[T any](s *scriptWriter, items ...T) T { return items[s.IntN(len(items))] }

func (s *scriptWriter) fresh() string {
	parent := drawFrom(s, s.nodes...)
	if strings.Count(parent, "/") > 2 || s.IntN(4) == 0 {
		parent = "/"
	}
	return path.Join(parent, drawFrom(s, "a", "b", "é", hiddenName))
}

func (s *scriptWriter) node() string {
	if name := drawFrom(s, s.nodes...); name != "/" && s.IntN(8) > 0 {
		return name
	}
	return s.fresh()
}

func (s *scriptWriter) watcher() string { return drawFrom(s, slices.Sorted(maps.Keys(s.watches))...) }

func (s *scriptWriter) data() string {
	if s.IntN(200) == 0 {
		return "x" + strings.Repeat("c0ffee", 100_000)
	}
	return drawFrom(s, "null", "x", "x00", fmt.Sprintf("x%016x", s.Uint64()))
}

func (s *scriptWriter) version() int { return drawFrom(s, -1, -1, -1, -1, -1, -1, 0, 1) }

func (s *scriptWriter) acl(name string) string {
	switch {
	case path.Base(name) == hiddenName && s.IntN(2) == 0:
		return "30/world/anyone"
	case s.IntN(5) > 0:
		return "31/world/anyone"
	}
	return drawFrom(s, "17/world/anyone", "15/world/anyone,31/digest/user:hash", "27/world/anyone,1/ip/127.0.0.1", "31/unknown/id", "31/auth/id")
}

// write often goes to a watched node.
func (s *scriptWriter) write() string {
	node, fresh := s.node(), s.fresh()
	if len(s.watches) > 0 && s.IntN(2) == 0 {
		if watched := s.watcher()[3:]; watched != "/" && slices.Contains(s.nodes, watched) {
			node, fresh = watched, watched+"/a"
		} else if watched != "/" {
			fresh = watched
		}
	}
	switch s.IntN(10) {
	case 0, 1, 2, 3:
		name, mode, ttl := fresh, drawFrom(s, 0, 0, 0, 0, 0, 1, 2, 3, 4, 4, 5, 6), -1
		if mode >= int(persistentTTL) {
			ttl = 3_600_000
		}
		acl := s.acl(name)
		// The number alone is a name too, but at the top Java's client would put that node beside the chroot.
		if (mode == 2 || mode == 3 || mode == 6) && path.Dir(name) != "/" && !strings.Contains(name, hiddenName) && s.IntN(3) == 0 {
			name = strings.TrimSuffix(name, path.Base(name))
		}
		return fmt.Sprintf("create %s %s %s %d %d", name, s.data(), acl, mode, ttl)
	case 4, 5, 6:
		return fmt.Sprintf("set %s %s %d", node, s.data(), s.version())
	}
	return fmt.Sprintf("delete %s %d", node, s.version())
}

func (s *scriptWriter) several(least, most int, separator string, draw func() string) string {
	items := make([]string, least+s.IntN(most-least+1))
	for i := range items {
		items[i] = draw()
	}
	return strings.Join(items, separator)
}

// watch never mixes a persistent watch with another kind on one path. There Java's client loses
// events and ours does not, which TestWatchesOfEveryKindShareAPathAsIfEachWereAlone shows.
func (s *scriptWriter) watch(command string) string {
	name := drawFrom(s, s.node(), s.node(), s.node(), s.fresh(), s.fresh(), "/")
	kind := map[string]string{"get": "d", "exists": "d", "children": "c", "persistent": "P", "recursive": "R"}[command]
	id := fmt.Sprint(kind, s.IntN(2), "@", name)
	clash := !isLasting(kind) && (strings.Contains(name, hiddenName) || s.IntN(5) == 0)
	for other := range s.watches {
		clash = clash || other[3:] == name && other[:1] != kind && (isLasting(kind) || isLasting(other[:1]))
	}
	switch {
	case clash && isLasting(kind):
		return s.next()
	case clash:
		id = "-"
	}
	return fmt.Sprint(command, " ", name, " ", id)
}

func (s *scriptWriter) next() string {
	switch choice := s.IntN(200); {
	case choice < 2:
		return "reconnect " + s.several(10, 30, " ; ", s.write)
	case choice < 55:
		return s.write()
	case choice < 70:
		return "other " + s.write()
	case choice < 88:
		return "multi " + s.several(2, 3, " ; ", func() string {
			return drawFrom(s, s.write(), s.write(), s.write(), fmt.Sprint("check ", s.node(), " ", s.version()))
		})
	case choice < 90:
		return fmt.Sprint("multi check ", s.node(), " ", s.version())
	case choice < 98:
		return drawFrom(s, "getall ", "listall ") + s.several(1, 40, " ", s.node)
	case choice < 104:
		return "getacl " + s.node()
	case choice < 110:
		name := s.node()
		return fmt.Sprint("setacl ", name, " ", s.acl(name), " ", s.version())
	case choice < 124:
		return s.watch(drawFrom(s, "persistent", "recursive"))
	case choice < 138 && len(s.watches) > 0:
		id := s.watcher()
		return fmt.Sprint("unwatch ", id[3:], " ", id)
	}
	return s.watch(drawFrom(s, "get", "exists", "children"))
}

func (s *scriptWriter) learn(command, result string, events []string) {
	word, failed := strings.Fields(command), strings.HasPrefix(result, "error")
	switch last := word[len(word)-1]; {
	case word[0] == "unwatch":
		delete(s.watches, last)
	case strings.Contains(last, "@") && !failed:
		s.watches[last] = true
	}
	for _, event := range events {
		if id := strings.Fields(event)[2]; !isLasting(id) {
			delete(s.watches, id)
		}
	}
}

func isLasting(watcher string) bool { return watcher[0] == 'P' || watcher[0] == 'R' }
