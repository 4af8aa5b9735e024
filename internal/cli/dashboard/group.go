package dashboard

import (
	"context"
	"errors"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/queue"
	"github.com/baton-ha/baton/internal/role/postgres/cluster"
)

// group is what is known of one group. Dashboard.mu guards it.
type group struct {
	parts
	source *baton.Group
	polls  []*poll
	// viewed is when its page last asked for data.
	viewed time.Time
	// historyOf is what was read just before the history, unless that must be read again. Only readRole uses it.
	historyOf *lastTerm
}

// parts are read apart, and each has its own age.
type parts struct {
	Status  reading[baton.Status]         `json:"status"`
	History reading[[]baton.HistoryEntry] `json:"history"`
	Jobs    reading[[]job]                `json:"jobs"`
	// Postgres is zero unless the members run PostgreSQL.
	Postgres reading[*cluster.Report] `json:"postgres,omitzero"`
	// Tasks has no value in a group without any, and is zero in a store that cannot hold them.
	Tasks    reading[*queue.Summary] `json:"tasks,omitzero"`
	hasQueue bool
	// jobDifference goes with the status.
	jobDifference string
}

func (d *Dashboard) newGroup(name string, queues *queue.Queue) *group {
	g := &group{source: d.client.Group(name)}
	g.Status.Value.Group = name
	g.polls = []*poll{
		{turns: d.statusTurns, read: func(ctx context.Context) { d.readRole(ctx, g) }},
		{turns: d.jobTurns, read: func(ctx context.Context) { d.readJobs(ctx, g) }},
	}
	if queues != nil {
		sibling, _ := queues.Sibling(name) // Only valid names are listed.
		monitor := sibling.NewMonitor()
		g.polls, g.hasQueue = append(g.polls, &poll{turns: d.taskTurns, read: func(ctx context.Context) { d.readTasks(ctx, g, monitor) }}), true
	}
	return g
}

// readRole reads the status, and the history if that may have changed.
func (d *Dashboard) readRole(ctx context.Context, g *group) {
	asked := time.Now()
	status, err := g.source.Status(ctx)
	if sealed, ok := errors.AsType[*format.SealedError](err); ok && errors.Is(err, baton.ErrMoved) {
		status, err = baton.Status{Group: g.source.Name(), Condition: baton.ConditionMoved, Problem: "it has moved to " + sealed.Seal.To}, nil
	}
	d.mu.Lock()
	known := g.parts
	d.mu.Unlock()

	servers, serversErr := cluster.Inspect(ctx, g.source, status)
	status = cluster.WithoutProfiles(status)

	history := known.History.Value
	var historyErr error
	if err == nil && status.Condition != baton.ConditionMoved {
		if last := (lastTerm{status.LastToken, status.Active != nil}); g.historyOf == nil || *g.historyOf != last {
			if history, historyErr = g.source.History(ctx); historyErr == nil && !status.Stale && !isStale(history) {
				g.historyOf = &last
			} else {
				g.historyOf = nil
			}
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil && (status.Stale || isStale(history)) {
		// Such a server may know less than was read before, and knows nothing after the last renewal that it saw.
		if err = errNoQuorum; known.Status.Read.IsZero() {
			g.Status.Value, g.History.Value = status, history
			if last := status.LastActive; last != nil {
				g.Status.Read, g.History.Read = last.Renewed, last.Renewed
			}
		}
	}
	g.Status.set(asked, status, err)
	if err == nil && serversErr == nil && servers == nil {
		g.Postgres = reading[*cluster.Report]{}
	} else if servers != nil || serversErr != nil || g.Postgres.Value != nil {
		g.Postgres.set(asked, servers, errors.Join(err, serversErr))
	}
	g.jobDifference = d.jobDifference(g.Status.Value)
	g.History.set(asked, history, errors.Join(err, historyErr))
}

// lastTerm stays the same only while the history does, which spares a read of 100 entries in each round.
type lastTerm struct {
	token  int64
	active bool
}

func isStale(history []baton.HistoryEntry) bool { return len(history) > 0 && history[0].Stale }

func (d *Dashboard) readJobs(ctx context.Context, g *group) {
	asked := time.Now()
	summaries, err := cron.List(ctx, g.source)
	jobs := jobsOf(summaries)
	d.mu.Lock()
	defer d.mu.Unlock()
	g.Jobs.set(asked, jobs, err)
}

func (d *Dashboard) readTasks(ctx context.Context, g *group, monitor *queue.Monitor) {
	asked := time.Now()
	summary, err := monitor.Summarize(ctx)
	d.mu.Lock()
	defer d.mu.Unlock()
	g.Tasks.set(asked, summary, err)
}
