package zookeeper

import (
	"errors"
	"slices"
	"strings"
)

// cacheEntry is what a loader knows of a node. Only a readable one has children.
type cacheEntry struct {
	path     string
	parent   *cacheEntry
	children map[string]*cacheEntry
	// revision and size are from the last read.
	revision
	size int32
	// listedAt is the version of the children, or an earlier one, at the last listing.
	listedAt int32
	// listed is set while the watches keep children up to date, and suspect if the next read must check that they have.
	listed, suspect           bool
	readable, queued, dropped bool
}

// revision changes with a node's data and ACL.
type revision struct {
	created, modified int64
	acl               int32
}

func revisionOf(stat Stat) revision {
	return revision{stat.CreatedZxid, stat.ModifiedZxid, stat.ACLVersion}
}

// level counts the steps from a root down to a path.
func level(root, path string) int {
	if path == root {
		return 0
	}
	return strings.Count(path[len(root)-1:], "/")
}

func pathsOf(entries []*cacheEntry) []string {
	paths := make([]string, len(entries))
	for i, e := range entries {
		paths[i] = e.path
	}
	return paths
}

func (e *cacheEntry) name() string { return e.path[strings.LastIndexByte(e.path, '/')+1:] }

func (e *cacheEntry) add(name string) *cacheEntry {
	if e.children == nil {
		e.children = make(map[string]*cacheEntry)
	}
	child := &cacheEntry{path: strings.TrimSuffix(e.path, "/") + "/" + name, parent: e}
	e.children[child.name()] = child
	return child
}

// descend follows a relative path as far as it is known. next is the first name that is not, if any.
func (e *cacheEntry) descend(below string) (last *cacheEntry, next string) {
	for name := range strings.SplitSeq(strings.TrimPrefix(below, "/"), "/") {
		child := e.children[name]
		if child == nil {
			return e, name
		}
		e = child
	}
	return e, ""
}

func (e *cacheEntry) appendDescendants(to []*cacheEntry) []*cacheEntry {
	for _, child := range e.children {
		to = child.appendDescendants(append(to, child))
	}
	return to
}

// present takes in a node that was read, and reports whether it must be listed.
func (l *cacheLoader) present(e *cacheEntry, node *Node) bool {
	revision := revisionOf(node.Stat)
	if !e.readable || revision != e.revision {
		l.unpublished = append(l.unpublished, cacheChange{e.path, node})
	}
	if revision.created != e.created || e.suspect && node.ChildrenVersion != e.listedAt {
		e.listed = false
	}
	e.revision, e.size, e.readable, e.suspect = revision, node.Size, true, false
	delete(l.hidden, e)
	if e.listed || level(l.root, e.path) == l.bottom {
		return false
	}
	e.listed, e.listedAt = true, node.ChildrenVersion
	// Without a recursive watch, it takes a listing to hear of a first child.
	if node.Children > 0 || l.oneTime {
		return true
	}
	l.setChildren(e, nil)
	return false
}

// absent takes in a node that does not exist, or that an ACL hides.
func (l *cacheLoader) absent(e *cacheEntry, why error) {
	switch {
	case errors.Is(why, ErrDenied):
		l.withdraw(e)
		l.hidden[e] = true
	case e == l.tree:
		l.withdraw(e)
	default:
		delete(e.parent.children, e.name())
		l.drop(e)
	}
}

// withdraw takes a node out of the view, with all below it.
func (l *cacheLoader) withdraw(e *cacheEntry) {
	if e.readable {
		l.unpublished = append(l.unpublished, cacheChange{e.path, nil})
	}
	e.readable, e.listed = false, false
	l.setChildren(e, nil)
}

// drop is for an entry that its parent no longer has.
func (l *cacheLoader) drop(e *cacheEntry) {
	l.withdraw(e)
	delete(l.hidden, e)
	e.dropped = true
}

func (l *cacheLoader) setChildren(e *cacheEntry, names []string) {
	old := e.children
	if e.children = nil; len(names) > 0 {
		e.children = make(map[string]*cacheEntry, len(names))
	}
	l.unread = slices.Grow(l.unread, max(len(names)-len(old), 0))
	for _, name := range names {
		if child := old[name]; child != nil {
			e.children[child.name()] = child
			delete(old, name)
		} else {
			l.queue(e.add(name))
		}
	}
	for _, child := range old {
		l.drop(child)
	}
}
