package sim

import (
	"context"
	"errors"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
)

// lag is how many swaps a server can be behind.
const lag = 4

var errBroken = errors.New("the connection broke")

func (w *world) latency() time.Duration {
	if w.faulty() && w.chance(w.plan.late) {
		return w.upTo(w.plan.longest * 5 / 4)
	}
	return time.Microsecond + w.upTo(w.plan.shortest/200)
}

func (w *world) happens(p float64) bool { return w.faulty() && w.chance(p) }

// transmit delivers a message never, once or twice. Its sender hears of a loss
// sooner or later, as the connection breaks.
func (p *process) transmit(id uint64, mayDouble bool, arrive func()) {
	if p.happens(p.plan.lost) {
		p.mend(p.upTo(p.lease), func() { p.deliver(election.Reply{ID: id, Err: errBroken}) })
		return
	}
	p.mend(p.latency(), arrive)
	if mayDouble && p.happens(p.plan.doubled) {
		p.mend(p.latency(), arrive)
	}
}

func (p *process) call(call election.Call) {
	if p.down {
		p.judge.era().witnesses[p] = true
		if p.plan.redials {
			p.dialing = append(p.dialing, call)
		} else {
			p.transmit(call.ID, false, func() { p.deliver(election.Reply{ID: call.ID, Err: errBroken}) })
		}
		return
	}
	connection := p.connection
	// By the contract, a swap that reports a conflict was not applied by a twin.
	p.transmit(call.ID, call.Op != election.OpSwap, func() {
		reply := election.Reply{ID: call.ID, Err: errBroken}
		if p.connection == connection {
			reply = p.serve(call)
		}
		p.transmit(call.ID, true, func() { p.deliver(reply) })
	})
}

// serve is the store's side of a call.
func (p *process) serve(call election.Call) (reply election.Reply) {
	if p.undoRelease && call.Op == election.OpSwap && call.Swap.Releases() && p.now+p.lease < p.healAt {
		p.undoRelease = false
		before := p.server.Backup()
		p.after(p.upTo(p.lease/8), func() { p.restore(p.server.Restore, before) })
		defer func() {
			reply = election.Reply{ID: call.ID, Err: errBroken}
			p.disconnect(p.lease / 8)
		}()
	}
	reply = call.Perform(context.Background(), p.group)
	if reply.Err != nil {
		return reply
	}
	switch {
	case call.Op == election.OpSwap:
		p.judge.committed(p, call.Swap)
		p.remember()
	case call.Op == election.OpRead && len(p.history) > 0 && p.happens(p.plan.stale):
		old := p.history[p.IntN(len(p.history))]
		old.Revision.Connection, old.Session = reply.Snapshot.Revision.Connection, reply.Snapshot.Session
		reply.Snapshot = old
		// The server catches up, and fires the watch.
		p.mend(p.upTo(p.lease), func() { p.deliver(election.Changed{Change: format.RecordChanged}) })
	}
	if call.Op == election.OpRead {
		p.describeServer(&reply.Snapshot)
	}
	return reply
}

// describeServer adds what a driver learns of the server and the connection.
func (p *process) describeServer(snapshot *format.Snapshot) {
	age := p.now - p.connectedAt
	snapshot.Time, snapshot.Recovery = wallOrigin.Add(p.now+p.world.wallSkew), p.current().Recovery
	if p.plan.ageless {
		snapshot.Recovery = format.Recovery{Lossy: true, Ago: age, Guessed: true}
	}
	if p.redialed {
		snapshot.SinceOutage = max(age, 1)
	}
}

func (w *world) current() format.Snapshot {
	snapshot, err := w.admin.Read(context.Background(), false)
	if err != nil {
		panic(err)
	}
	return snapshot
}

func (w *world) remember() {
	w.history = append(w.history[max(0, len(w.history)-lag):], w.current())
}

// disconnect cuts a process off for a while.
func (p *process) disconnect(length time.Duration) {
	p.connection++
	p.down = true
	p.client.Disconnect()
	p.mend(length, p.reconnect)
}

func (p *process) reconnect() {
	if !p.down {
		return
	}
	waiting := p.dialing
	p.down, p.connectedAt, p.dialing, p.redialed = false, p.now, nil, len(waiting) > 0
	p.client.Reconnect()
	for _, call := range waiting {
		if !p.dead && p.clock() < call.Deadline {
			p.call(call)
		}
	}
}
