package cron

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
)

type kind string

const (
	kindTrigger kind = "trigger"
	kindDisable kind = "disable"
	kindEnable  kind = "enable"
	kindStop    kind = "stop"
)

// request is what an operator asks of the active member. A space has no compare-and-swap, so each
// request has a key of its own, JOB~KIND~ID, and never changes. Only the active member deletes it.
type request struct {
	job  string
	kind kind
	id   string

	// At is by the operator's clock.
	At     time.Time `json:"at"`
	By     string    `json:"by,omitzero"`
	Reason string    `json:"reason,omitzero"`
	// Ends has the IDs of the runs and triggers to stop, or of the requests that an enable undoes.
	// Naming them keeps a request that is read late from applying to later ones.
	Ends []string `json:"ends,omitempty"`
}

func (request) Validate() error { return nil }

func newRequest(job string, kind kind) request {
	return request{job: job, kind: kind, id: strings.ToLower(rand.Text()[:10]), At: format.Stamp(time.Now())}
}

func (r request) key() string { return r.job + "~" + string(r.kind) + "~" + r.id }

func (r request) store(ctx context.Context, group *baton.Group) error {
	return group.Space(requestSpace).Put(ctx, baton.Value{Key: r.key(), Data: format.Encode(r)})
}

// pending reports whether the active member has yet to delete the request.
func (r request) pending(ctx context.Context, group *baton.Group) (bool, error) {
	found, err := group.Space(requestSpace).Get(ctx, r.key())
	return len(found) > 0, err
}

// readRequests returns the requests by key. It reads only those that are not known.
func readRequests(ctx context.Context, space baton.Space, known map[string]request) (map[string]request, error) {
	keys, err := space.Keys(ctx)
	if err != nil {
		return nil, err
	}
	all := make(map[string]request)
	keys = slices.DeleteFunc(keys, func(key string) bool {
		r, isKnown := known[key]
		if isKnown {
			all[key] = r
		}
		return isKnown
	})
	if len(keys) == 0 {
		return all, nil
	}
	found, err := space.Get(ctx, keys...)
	for key, data := range found {
		if parts := strings.Split(key, "~"); len(parts) == 3 {
			r := request{job: parts[0], kind: kind(parts[1]), id: parts[2]}
			// The key says what is asked for, so a damaged value still disables or triggers its job.
			_ = format.Decode(key, data, &r)
			all[key] = r
		}
	}
	return all, err
}

// requests are those of one job, oldest first.
type requests []request

func byJob(all map[string]request) map[string]requests {
	jobs := make(map[string]requests)
	for _, r := range slices.SortedFunc(maps.Values(all), func(a, b request) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.id, b.id)) }) {
		jobs[r.job] = append(jobs[r.job], r)
	}
	return jobs
}

func (rs requests) of(kind kind) requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r request) bool { return r.kind != kind })
}

func (rs requests) ids() (ids []string) {
	for _, r := range rs {
		ids = append(ids, r.id)
	}
	return ids
}

func (rs requests) ends(kind kind, id string) bool {
	return slices.ContainsFunc(rs, func(r request) bool { return r.kind == kind && slices.Contains(r.Ends, id) })
}

// stops reports whether a run or a trigger is to be stopped.
func (rs requests) stops(id string) bool { return rs.ends(kindStop, id) }

// disabling returns the requests to disable the job that nobody has undone.
func (rs requests) disabling() requests {
	return slices.DeleteFunc(rs.of(kindDisable), func(r request) bool { return rs.ends(kindEnable, r.id) })
}

// disabled returns the latest of those.
func (rs requests) disabled() (latest request, found bool) {
	all := rs.disabling()
	if len(all) == 0 {
		return request{}, false
	}
	return all[len(all)-1], true
}

// waiting returns the triggers that nobody has withdrawn, and that are not among the open runs.
func (rs requests) waiting(open []logEntry) requests {
	return slices.DeleteFunc(rs.of(kindTrigger), func(r request) bool { return rs.stops(r.id) || hasRun(open, r.id) })
}

func hasRun(entries []logEntry, id string) bool {
	return slices.ContainsFunc(entries, func(e logEntry) bool { return e.id() == id })
}
