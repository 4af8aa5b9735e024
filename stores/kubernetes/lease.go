package kubernetes

import (
	"fmt"
	"hash/fnv"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// version is a Revision.Version: one state of a Lease, and what the next write needs to know of it.
type version struct {
	uid, resourceVersion string
	transitions          int64
	// renewed also tells two writes apart that have got the same resourceVersion, before and after a restore.
	renewed string
}

func versionOf(lease *object) string {
	if lease == nil {
		return ""
	}
	return fmt.Sprintf("%s %s %d %s", lease.Metadata.UID, lease.Metadata.ResourceVersion, lease.Spec.LeaseTransitions, lease.Spec.RenewTime)
}

func parseVersion(text string) (v version) {
	if parts := strings.Split(text, " "); len(parts) == 4 {
		v.uid, v.resourceVersion, v.renewed = parts[0], parts[1], parts[3]
		v.transitions, _ = strconv.ParseInt(parts[2], 10, 32)
	}
	return v
}

func claimText(holder, renewed string) string { return renewed + " " + holder }

// blobOf returns the record in a Lease, or nil if there is no Lease.
func blobOf(lease *object) store.Blob {
	if lease == nil {
		return nil
	}
	var last store.Blob
	if record, exists := lease.Metadata.Annotations[recordNote]; exists {
		last = store.Bytes(record)
	}
	spec := lease.Spec
	if last != nil && lease.note(claimNote) == claimText(spec.HolderIdentity, spec.RenewTime) {
		return last
	}
	write := fnv.New64a()
	_, _ = fmt.Fprint(write, spec)
	length := time.Duration(spec.LeaseDurationSeconds) * time.Second
	if length < format.MaxLease {
		// client-go rounds its own duration down when it writes it.
		length += time.Second
	}
	return store.Foreign{Last: last, Write: write.Sum64(), Epoch: lease.Metadata.UID, Claim: format.Claim{
		Holder: spec.HolderIdentity, Lease: length, Since: parseTime(spec.AcquireTime), Updated: parseTime(spec.RenewTime),
	}}
}

// wholeSeconds is a lease as client-go must be told it. It compares times in whole seconds, so
// it can miss the renewals of up to a second.
func wholeSeconds(lease time.Duration) int64 {
	if lease == format.Forever {
		return math.MaxInt32
	}
	return int64((lease+time.Second-1)/time.Second) + 1
}

// leaseBody returns a swap as a merge patch, which keeps what others have put on the Lease. It
// also serves to make one.
func leaseBody(swap store.Swap, now time.Time) fields {
	from, stamp := parseVersion(swap.From.Version), now.Format(microTime)
	notes := fields{groupNote: swap.Group, recordNote: string(swap.Data.Bytes()), writtenNote: stamp}
	metadata := fields{"name": leaseName(swap.Group), "labels": fields{kindLabel: recordKind}, "annotations": notes}
	body := fields{"metadata": metadata}
	if swap.From.Epoch != "" {
		metadata["uid"], metadata["resourceVersion"] = from.uid, from.resourceVersion
	}
	if swap.Broadcast {
		notes[broadcastNote] = stamp
	}
	if swap.History.Key != "" {
		notes[historyNote] = swap.History.Key + " " + string(swap.History.Data)
	} else if swap.Seals && swap.From.Epoch != "" {
		// It would outlive a removal, and hide the entry that a move brings.
		notes[historyNote] = nil
	}
	claim := swap.Claim
	if claim == nil {
		return body
	}
	renewed := stamp
	if swap.Broadcast && !swap.Seals && from.renewed != "" {
		// An operator's clock could show a second that the holder's is about to, and so hide a renewal.
		renewed = from.renewed
	}
	spec := fields{"holderIdentity": claim.Holder, "leaseDurationSeconds": wholeSeconds(claim.Lease), "renewTime": renewed}
	if swap.Marker != nil {
		spec["acquireTime"], spec["leaseTransitions"] = stamp, (from.transitions+1)%math.MaxInt32
	}
	body["spec"], notes[claimNote] = spec, claimText(claim.Holder, renewed)
	return body
}

// ageOf returns the time since the last swap. The server tells its time only in whole seconds, so
// the writer's clock and this one give the age, and the server's keeps their skew within bounds.
func ageOf(lease *object, serverNow time.Time) time.Duration {
	written := parseTime(lease.note(writtenNote))
	if foreign, ok := blobOf(lease).(store.Foreign); ok {
		written = foreign.Claim.Updated
	}
	age := time.Since(written)
	if rough, known := lease.serverAge(serverNow); known {
		age = min(max(age, rough-time.Second), rough+time.Second)
	}
	return max(age, 0)
}
