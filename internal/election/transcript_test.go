package election_test

import (
	"fmt"
	"strings"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
)

func describeAction(action election.Action) string {
	switch a := action.(type) {
	case election.Begin:
		text := fmt.Sprintf("BEGIN token %d, %s", a.Token, describeDeadlines(a.Deadlines))
		for _, holder := range a.Previous.Unfenced {
			text += ", must fence " + holder.ID
		}
		if !a.Previous.Recovered.IsZero() {
			text += ", told that the store may have lost writes"
		}
		return text
	case election.Measure:
		return "MEASURE"
	case election.Extend:
		return "EXTEND " + describeDeadlines(a.Deadlines)
	case election.Stop:
		return "STOP " + a.Cause.Error()
	case election.Expire:
		return "EXPIRE " + a.Cause.Error()
	case election.Overrun:
		return "OVERRUN"
	case election.Ended:
		return fmt.Sprintf("ENDED released=%v clean=%v", a.Released, a.Clean)
	case election.Joined:
		return "JOINED"
	case election.Following:
		return "FOLLOWING " + a.Record.Process
	case election.DataLost:
		return fmt.Sprintf("DATA LOST, waiting %v", a.Wait)
	case election.Unverified:
		return fmt.Sprintf("UNVERIFIED, waiting %v", a.Wait)
	case election.Recovering:
		return fmt.Sprintf("RECOVERING, waiting %v: %s", a.Wait, a.Cause)
	case election.PolicyChanged:
		return fmt.Sprintf("POLICY paused=%v cordoned=%v", a.Policy.Paused, a.Policy.Cordoned)
	case election.Duplicate:
		return "DUPLICATE " + a.Registration.Process
	case election.StoreError:
		if a.Err == nil {
			return "STORE OK"
		}
		return "STORE ERROR " + a.Err.Error()
	case election.Left:
		return "LEFT"
	}
	return fmt.Sprintf("%#v", action)
}

func describeDeadlines(d election.Deadlines) string {
	return fmt.Sprintf("stop at %gs, expire at %gs", d.Stop.Seconds(), d.Expire.Seconds())
}

func describeCall(call election.Call, reply election.Reply) string {
	text, result := string(call.Op), ""
	switch call.Op {
	case election.OpSwap:
		text += " to " + describeSwap(call.Swap)
	case election.OpRead:
		result = ": no record"
		if r := reply.Snapshot.Record; r != nil {
			result = fmt.Sprintf(": %s, process %q, serial %d", r.State, r.Process, r.Serial)
		}
	case election.OpCandidates:
		result = ": " + processes(reply.Candidates)
	case election.OpRegister:
		if call.Member.Warning != "" {
			text += " with the warning " + call.Member.Warning
		}
	case election.OpUnregister:
		text += " " + call.Registration.Process
	case election.OpWatch:
		text += " " + processes(call.Targets.Registrations)
		if call.Targets.Marker {
			text += " and the marker"
		}
	}
	if call.Watch {
		text += " and watch"
	}
	if reply.Err != nil {
		result = " fails: " + reply.Err.Error()
	}
	return text + result
}

func describeSwap(swap format.Swap) string {
	switch {
	case swap.UpdatesPolicy():
		return "ask for a handover"
	case swap.Takes():
		return "take over"
	case swap.Renews() && swap.To.Policy.LeftActive != swap.From.Record.Policy.LeftActive:
		return fmt.Sprint("renew, with left_active=", swap.To.Policy.LeftActive)
	case swap.Renews():
		return "renew"
	case swap.Releases():
		return "release"
	case swap.To.State == format.Lost:
		return fmt.Sprintf("mark the record as lost for %v", swap.To.Lease.Duration())
	}
	return "found the group"
}

func processes(registrations []format.Registration) string {
	var names []string
	for _, r := range registrations {
		names = append(names, r.Process)
	}
	return strings.Join(names, " ")
}
