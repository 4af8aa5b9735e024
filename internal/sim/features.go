package sim

import (
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/role"
)

// addFeatures gives some runs progress or hands-off pauses. It goes by the seed, and leaves the other runs as they are.
func (p *plan) addFeatures(seed uint64) {
	p.ranked = seed%8 == 1
	if p.handsOff = seed%8 == 2 && p.kind != command; p.handsOff {
		p.steps.Demote = true
		p.faults = append(p.faults, handsOffFault, handsOffFault)
	}
}

const handsOffFault = "pause hands-off"

// pauseHandsOff is harsher than baton resume, as it lifts the pause without waiting for the holder.
func (w *world) pauseHandsOff() {
	w.updatePolicy(w.latency(), func(p *format.Policy) { p.Paused, p.HandsOff = true, true })
	w.mend(w.upTo(4*w.plan.longest), func() { w.updatePolicy(w.latency(), func(p *format.Policy) { p.Paused, p.HandsOff = false, false }) })
}

// relayHandsOff does what an elector does after each step.
func (p *process) relayHandsOff() {
	if on := p.machine.Status().HandsOff; on != p.handsOff {
		if p.handsOff = on; p.term != nil {
			p.announceDeadlines()
		}
		p.feed(role.HandsOff{On: on})
	}
}

// checkPutOff fails if a demotion is put off while another member could take the role. Lost data can bring that about.
func (j *judge) checkPutOff(p *process) {
	if r := j.current().Record; len(j.eras) == 1 && (!r.Policy.LeftActive || r.ID != p.id()) {
		j.fail("%s left its service active in a role that others may take", p.name)
	}
}

// measure answers with the priority once the faults have ended, so that the judge knows the order.
func (p *process) measure(id uint64) {
	result, delay := election.Measured{ID: id, Value: int64(p.machine.Self.Priority)}, time.Duration(0)
	if p.faulty() {
		if result.Value, delay = p.Int64N(3), p.upTo(p.machine.ProgressTimeout); p.happens(0.2) {
			result.Failure = "it failed"
		}
	}
	p.mend(delay, func() { p.deliver(result) })
}
