// Package zookeeper is a ZooKeeper client with persistent watches, and Curator's caches and
// recipes. The recipes use Curator's nodes, so Go and Java processes can share them.
//
// A call waits for a connection until its context is done. It is repeated after a
// lost connection only where that is safe. Otherwise its error matches
// [ErrOutcomeUnknown].
//
// Elections and mutexes here rest on the session, and so promise less than package
// baton's election. docs/guides/toolkit.md says where, and how to migrate.
package zookeeper
