package election_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store/memstore"
)

var update = flag.Bool("update", false, "write each scenario's transcript into its file")

// TestScenarios plays each script in testdata, whose README describes the commands.
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no scenario: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(path)
			check(t, err)
			got := play(t, string(want))
			if *update && !t.Failed() {
				check(t, os.WriteFile(path, []byte(got), 0o600))
			} else if got != string(want) {
				t.Errorf("the transcript has changed. If this one is right, keep it with -update:\n%s", got)
			}
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scene is a store and its members, on virtual time. A message takes no time unless the script delays it.
type scene struct {
	t          *testing.T
	transcript strings.Builder
	shown      []string

	now     time.Duration
	pending []delivery

	server    *memstore.Server
	backup    memstore.Backup
	operator  *group.Handle
	storeSkew time.Duration
	members   []*member
}

type delivery struct {
	at time.Duration
	to *member
	do func()
}

type member struct {
	*scene
	name    string
	machine *election.Machine
	client  *memstore.Client
	group   *group.Handle

	skew       time.Duration
	progress   int64
	frozen     bool
	validUntil time.Duration
	// swapFaults are what will happen to its next swaps.
	swapFaults []string
}

// play returns the script with a new transcript. Indented lines are the old one.
func play(t *testing.T, script string) string {
	s := &scene{t: t}
	s.server = memstore.NewServer(func() time.Duration { return s.now })
	_, s.operator = s.connect(group.Options{})
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		s.transcript.WriteString(line)
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			s.command(words[0], words[1:])
			s.runUntil(s.now)
		}
	}
	return s.transcript.String()
}

func (s *scene) connect(options group.Options) (*memstore.Client, *group.Handle) {
	client := s.server.Connect()
	return client, group.New(client).Group("g", options)
}

func (s *scene) duration(text string) time.Duration {
	d, err := time.ParseDuration(cmp.Or(text, "0s"))
	check(s.t, err)
	return d
}

// wall starts at 1,000,000 ms, so a token shows when it was made.
func (s *scene) wall(skew time.Duration) time.Time { return time.Unix(1000, 0).Add(s.now + skew) }

func (s *scene) command(subject string, words []string) {
	named := slices.IndexFunc(s.members, func(m *member) bool { return m.name == subject })
	switch {
	case subject == "show":
		s.shown = words
	case len(words) == 0:
		s.t.Fatalf("%q is not a command", subject)
	case subject == "wait":
		s.runUntil(s.now + s.duration(words[0]))
	case subject == "store":
		s.storeCommand(words[0], strings.Join(words[1:], ""))
	case subject == "operator":
		s.operatorCommand(words[0], strings.Join(words[1:], ""))
	case words[0] == "joins":
		s.join(subject, words[1:])
	case named >= 0:
		s.members[named].command(words[0], words[1:])
	default:
		s.t.Fatalf("%s has not joined", subject)
	}
}

func (s *scene) storeCommand(verb, argument string) {
	switch verb {
	case "backs-up":
		s.backup = s.server.Backup()
	case "restores", "crashes":
		for _, m := range s.members {
			m.client.Disconnect()
		}
		if verb == "crashes" {
			s.server.Crash(s.backup)
		} else {
			s.server.Restore(s.backup)
		}
		for _, m := range s.members {
			m.client.Reconnect()
		}
	case "loses-record":
		s.server.DeleteRecord("g")
	case "clock":
		s.storeSkew = s.duration(argument)
	default:
		s.t.Fatalf("the store has no command %q", verb)
	}
}

func (s *scene) operatorCommand(verb, id string) {
	seen, err := s.operator.Read(s.t.Context(), false)
	check(s.t, err)
	policy := seen.Record.Policy
	switch verb {
	case "pauses", "resumes":
		policy.Paused, policy.HandsOff = verb == "pauses", false
	case "pauses-hands-off":
		policy.Paused, policy.HandsOff = true, true
	case "cordons":
		policy.Cordoned = strings.Fields(id)
	case "hands-over":
		policy.Handover = format.Handover{Asked: true, To: id}
	default:
		s.t.Fatalf("the operator has no command %q", verb)
	}
	_, err = s.operator.Swap(s.t.Context(), format.Swap{From: seen, To: seen.Record.WithPolicy(policy, 0)})
	check(s.t, err)
}

func (s *scene) join(name string, words []string) {
	options := map[string]string{"id": name, "lease": "10s", "priority": "0", "stop-timeout": "30s", "preempt-after": "", "reclaim-delay": "", "clock": "", "connected": "yes", "progress": ""}
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		if _, known := options[key]; !known {
			s.t.Fatalf("a member has no option %q", key)
		}
		options[key] = value
	}
	priority, err := strconv.Atoi(options["priority"])
	check(s.t, err)
	m := &member{scene: s, name: name, skew: s.duration(options["clock"])}
	process := name
	if options["progress"] != "" {
		process += format.RankedSuffix
		m.progress, err = strconv.ParseInt(options["progress"], 10, 64)
		check(s.t, err)
	}
	m.machine = election.New(election.Config{
		Self:        format.Member{ID: options["id"], Process: process, HandsOff: true, Priority: priority, Lease: format.MillisOf(s.duration(options["lease"]))},
		StopTimeout: s.duration(options["stop-timeout"]), PreemptAfter: s.duration(options["preempt-after"]), ReclaimDelay: s.duration(options["reclaim-delay"]),
		ProgressTimeout: 2 * time.Second,
	})
	m.client, m.group = s.connect(group.Options{Progress: process != name, Notify: func(change format.Change) { m.deliver(0, election.Changed{Change: change}) }})
	if options["connected"] == "no" {
		m.client.Disconnect()
	}
	s.members = append(s.members, m)
	m.step(election.Join{})
}

func (m *member) command(verb string, words []string) {
	switch verb {
	case "leaves":
		m.step(election.Leave{})
	case "falls-ill", "recovers":
		m.step(election.Health{Healthy: verb == "recovers"})
	case "starts":
		m.step(election.Started{})
	case "warns":
		m.step(election.Describe{Warning: strings.Join(words, " ")})
	case "finishes", "fails":
		m.validUntil = 0
		m.step(election.WorkEnded{Clean: verb == "finishes"})
	case "freezes", "thaws":
		m.frozen = verb == "freezes"
	case "disconnects":
		m.client.Disconnect()
	case "loses-session":
		m.client.ExpireSession()
	case "reconnects":
		m.client.Reconnect()
	case "swaps":
		m.swapFaults = words
	default:
		m.t.Fatalf("a member has no command %q", verb)
	}
}

func (m *member) after(delay time.Duration, do func()) {
	m.pending = append(m.pending, delivery{m.now + delay, m, do})
}

func (m *member) deliver(delay time.Duration, event election.Event) {
	m.after(delay, func() { m.step(event) })
}

// runUntil handles what is due in order of time. Messages come before timers, which is the harder order for a member that thaws.
func (s *scene) runUntil(end time.Duration) {
	for {
		at, next := election.Never, func() {}
		for i, d := range s.pending {
			if due := max(d.at, s.now); due < at && !d.to.frozen {
				at, next = due, func() { s.pending = slices.Delete(s.pending, i, i+1); d.do() }
			}
		}
		for _, m := range s.members {
			if due := max(m.machine.Wake(), s.now); due < at && !m.frozen {
				at, next = due, func() { m.step(election.Tick{}) }
			}
		}
		if s.now = min(at, end); at > end {
			return
		}
		next()
	}
}

func (m *member) step(event election.Event) {
	for _, action := range m.machine.Step(election.Now{Clock: m.now, Wall: m.wall(m.skew)}, event) {
		switch action := action.(type) {
		case election.Call:
			m.after(0, func() { m.call(action) })
			continue
		case election.Measure:
			m.deliver(0, election.Measured{ID: action.ID, Value: m.progress})
		case election.Begin:
			m.validUntil = action.Deadlines.Expire
		case election.Extend:
			m.validUntil = action.Deadlines.Expire
		case election.Expire:
			m.validUntil = 0
		}
		m.log(describeAction(action))
	}
	// These hold whatever the transcript says, so that -update cannot accept their failure.
	if m.machine.Wake() <= m.now {
		m.t.Fatalf("at %v, %s left undone something that was due", m.now, m.name)
	}
	for _, other := range m.members {
		if other != m && min(m.validUntil, other.validUntil) > m.now {
			m.t.Errorf("at %v, %s and %s both hold a valid term", m.now, m.name, other.name)
		}
	}
}

func (m *member) call(call election.Call) {
	var fault string
	if call.Op == election.OpSwap && len(m.swapFaults) > 0 {
		fault, m.swapFaults = m.swapFaults[0], m.swapFaults[1:]
	}
	broken := election.Reply{ID: call.ID, Err: errors.New("the connection broke")}
	reply, delay, note := broken, time.Duration(0), ""
	refusal, refused := strings.CutPrefix(fault, "error=")
	if refused {
		reply.Err = errors.New(refusal)
	} else {
		reply = call.Perform(m.t.Context(), m.group)
		reply.Snapshot.Time = m.wall(m.storeSkew)
	}
	text := describeCall(call, reply)
	switch {
	case fault == "" || refused:
	case fault == "reply-lost":
		reply, note = broken, " (applied, but the reply is lost)"
	default:
		delay, note = m.duration(fault), " (the reply takes "+fault+")"
	}
	if call.Op == election.OpSwap || slices.Contains(m.shown, string(call.Op)) {
		m.log(text + note)
	}
	m.deliver(delay, reply)
}

func (m *member) log(text string) {
	fmt.Fprintf(&m.transcript, "  %7.3fs  %s  %s\n", m.now.Seconds(), m.name, text)
}
