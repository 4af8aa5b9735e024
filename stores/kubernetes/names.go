package kubernetes

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
	"sync"
)

const domain = "baton-ha.github.io/"

// Labels. Their values are digests where Kubernetes would not allow the text.
const (
	kindLabel    = domain + "kind"
	groupLabel   = domain + "group"
	folderLabel  = domain + "folder"
	processLabel = domain + "process"
	// pendingLabel is on an entry that a Put is about to write.
	pendingLabel = domain + "pending"
)

// The values of kindLabel.
const (
	recordKind = "record"
	memberKind = "member"
	entryKind  = "entry"
	doctorKind = "doctor"
)

// Annotations.
const (
	groupNote  = domain + "group"
	recordNote = domain + "record"
	// claimNote repeats the spec as baton wrote it. Another program keeps annotations, so a difference gives it away.
	claimNote     = domain + "claim"
	writtenNote   = domain + "written"
	broadcastNote = domain + "broadcast"
	// historyNote has the latest entry of the history, after its name and a space.
	historyNote = domain + "history"
	memberNote  = domain + "member"
	arrivalNote = domain + "arrival"
	folderNote  = domain + "folder"
	// keyNote is missing from an entry that has no value yet.
	keyNote = domain + "key"
)

// derivedMark is in every name that baton makes up, and in none that it takes as it is.
const derivedMark = ".baton-"

var objectName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$`)
})

// leaseName is the group's own name wherever it can be, so that client-go's Lease can become a group's.
func leaseName(group string) string {
	if objectName().MatchString(group) && !strings.Contains(group, derivedMark) {
		return group
	}
	return derivedName(recordKind, group)
}

// derivedName starts with what it can keep of its parts, for people, and ends with their digest.
func derivedName(kind string, parts ...string) string {
	words := strings.FieldsFunc(strings.ToLower(strings.Join(parts, "-")), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	readable := strings.Join(words, "-")
	if readable = strings.TrimSuffix(readable[:min(len(readable), 63)], "-"); readable == "" {
		readable = "x"
	}
	return readable + derivedMark + kind + "-" + digest(parts...)
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:12])
}

// ofGroup selects a group's objects of one kind.
func ofGroup(kind, group string) string {
	return kindLabel + "=" + kind + "," + groupLabel + "=" + digest(group)
}
