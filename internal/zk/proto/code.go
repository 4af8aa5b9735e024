package proto

import "fmt"

// Code is the error in a reply.
type Code int32

// The codes that a client can meet.
const (
	OK Code = 0
	// RolledBack marks the steps of a transaction that follow the one that failed.
	RolledBack              Code = -2
	ConnectionLoss          Code = -4
	MarshallingError        Code = -5
	Unimplemented           Code = -6
	OperationTimeout        Code = -7
	BadArguments            Code = -8
	UnknownSession          Code = -12
	NoNode                  Code = -101
	NoAuth                  Code = -102
	BadVersion              Code = -103
	NoChildrenForEphemerals Code = -108
	NodeExists              Code = -110
	NotEmpty                Code = -111
	SessionExpired          Code = -112
	InvalidACL              Code = -114
	AuthFailed              Code = -115
	SessionMoved            Code = -118
	NotReadOnly             Code = -119
	EphemeralOnLocalSession Code = -120
	NoWatcher               Code = -121
	AuthRequired            Code = -124
	QuotaExceeded           Code = -125
	Throttled               Code = -127
)

var meanings = map[Code]string{
	RolledBack:              "an earlier step has failed",
	ConnectionLoss:          "the server has lost the connection",
	MarshallingError:        "the server could not read the request",
	Unimplemented:           "the server does not support that",
	OperationTimeout:        "the server has timed out",
	BadArguments:            "the server does not take that path or those arguments",
	UnknownSession:          "the server does not know the session",
	NoNode:                  "node does not exist",
	NoAuth:                  "the node's ACL forbids it",
	BadVersion:              "version conflict",
	NoChildrenForEphemerals: "an ephemeral node cannot have children",
	NodeExists:              "node already exists",
	NotEmpty:                "node has children",
	SessionExpired:          "the session has expired",
	InvalidACL:              "the server does not take that ACL",
	AuthFailed:              "the server has refused the credentials",
	SessionMoved:            "the session has moved to another server",
	NotReadOnly:             "the server has no quorum, and serves only reads",
	EphemeralOnLocalSession: "the server allows this session no ephemeral nodes; set its localSessionsUpgradingEnabled=true",
	NoWatcher:               "there is no such watch",
	AuthRequired:            "the server demands an authentication scheme that this client did not use",
	QuotaExceeded:           "a hard quota is used up",
	Throttled:               "the server is overloaded and is dropping requests",
}

func (c Code) Error() string {
	if meaning, known := meanings[c]; known {
		return meaning
	}
	return fmt.Sprintf("ZooKeeper's error %d", int32(c))
}

// Err returns nil for OK.
func (c Code) Err() error {
	if c == OK {
		return nil
	}
	return c
}
