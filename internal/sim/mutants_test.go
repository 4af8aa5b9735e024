package sim

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var runMutants = flag.Bool("mutants", false, "check that the simulator notices each rule's removal")

// A mutant is the code with one rule taken out.
type mutant struct {
	name string
	// file is relative to internal/.
	file string
	// rule is text that the file has exactly once, and without takes its place.
	rule, without string
	// symptom is a regular expression for the broken promise that a seed must show.
	symptom string
}

// mutants holds those of the election. Other test files append theirs in an init function.
var mutants = []mutant{
	{"2: counting from the reply", "election/term.go", "t.confirmed = renewed.sent", "t.confirmed = m.now.Clock", "both hold"},
	{"2: no margin for drift", "election/term.go", "return lease * 9 / 10", "return lease", "both hold"},
	{"2: no warning", "election/term.go", "m.lease*3/4", "m.lease*9/10", "not warned"},
	{"3: a late reply comes before the deadline", "election/machine.go", "m.enforceDeadlines()\n\tm.apply(event)", "m.apply(event)", "revived"},
	{"3: a read confirms the latest attempt", "election/swap.go", "confirmed := r.attempts[i]", "confirmed := r.attempts[i]\nconfirmed.sent = r.attempts[len(r.attempts)-1].sent", "both hold"},
	{"4: releasing before the work has stopped", "election/swap.go", "case holds && m.term.working():", "case holds && m.term.state == running:", "both hold"},
	{"4: no renewal during a drain", "election/swap.go", "when(t.renewable(),", "when(t.state == running,", "last through its drain"},
	{"4: repeating a release on a new connection", "election/term.go", "t.releases > 0 &&", "false &&", "both hold"},
	{"4: renewing past the stop timeout", "election/term.go", "t.state == running || t.state == draining", "t.state == running || t.state == draining || t.state == overrun", "had overrun"},
	{"4: releasing an expired term", "election/term.go", "if m.holdsRecord() {", "if t.state == expired {\nt.state, t.confirmed = overrun, m.now.Clock\n}\nif m.holdsRecord() {", "both hold"},
	{"5: taking a held record at once", "election/record.go", "wait := r.Record.Lease.Duration()", "wait := time.Duration(0)", "both hold"},
	{"5: waiting for one's own lease", "election/record.go", "wait := r.Record.Lease.Duration()", "wait := m.lease", "both hold"},
	{"5: not restarting the wait on a new revision", "election/record.go", "since: m.now.Clock, unverified", "since: map[bool]time.Duration{true: m.now.Clock, false: r.since}[broken], unverified", "both hold"},
	{"6: taking an older record", "election/record.go", "r.Record.OlderThan(r.newest) ||", "", "older than one"},
	{"6: lost data counts as a release", "election/record.go", "r.Record.State == format.Released {", "r.Record.State != format.Held {", "both hold"},
	{"6: waiting only for one's own lease", "election/record.go", "lease >= r.longest", "lease == r.longest", "both hold"},
	{"6: trusting the first read of a connection", "election/record.go", "unverified: broken && !m.newcomer()", "unverified: false", "both hold"},
	{"6: trusting a late first contact", "election/record.go", " && m.now.Clock-m.joinedAt <= m.lease", "", "took lost data|both hold"},
	{"6: an operator's swap verifies the record", "election/record.go", "r.Snapshot = snapshot", "r.Snapshot, r.unverified = snapshot, false", "both hold"},
	{"7: a token from the clock alone", "election/swap.go", "max(r.newest.Token+1, ", "max(", "token"},
	{"7: no floor from the store's clock", "election/swap.go", ", r.storeTime)", ")", "below the store's clock"},
	{"8: preempting an operator's choice", "election/turn.go", " || m.record.Record.Chosen", "", "undid an operator's handover"},
	{"10: ignoring a pause", "election/swap.go", "!m.policy().Paused || m.exemptFromPause()", "true", "while paused"},
	{"10: ignoring a cordon", "election/swap.go", " && m.policy().Admits(m.candidates.own.Registration)", "", "while cordoned"},
	{"10: no reservation for a target", "election/turn.go", "!m.listedSince(steady) || m.targetListed()", "false", "was kept for|gave the role to"},
	{"12: no ranking", "election/turn.go", "max(open+ahead*m.lease/4, m.rankAt())", "open + ahead*m.lease/4", "out of order|highest priority"},
	{"13: taking a role whose service was left active", "election/swap.go", "!m.policy().LeftActive || m.ownsRecord()", "true", "was left active"},
	{"13: leaving a service active before the record says so", "election/handsoff.go", " && m.policy().LeftActive", "", "others may take"},
	{"11: trusting a store that has just restarted", "election/record.go", "max(r.recovered, r.returned)", "r.returned", "both hold"},
	{"11: trusting a store of unknown age", "election/record.go", "if broken && m.newcomer() {", "if broken && m.newcomer() && !r.guessed {", "both hold"},
	{"11: trusting a store that failed a read", "election/record.go", "if r.unreachable || lastConnection", "if lastConnection", "both hold"},
	{"11: trusting a store that was dialled in vain", "election/record.go", "read.SinceOutage > 0", "false", "both hold"},
	{"11: waiting only for one's own lease", "election/record.go", "r.lostBy+r.longest)", "r.lostBy+m.lease)", "both hold"},
	{"11: keeping an outage to oneself", "election/swap.go", "first.State = format.Lost", "", "founded a free group"},
	{"11: not telling the work of a loss", "election/term.go", "recovered != longAgo", "false", "not told when"},
	{"forgetting who is unfenced", "election/swap.go", "Unfenced: previousOf(*r.Record).Unfenced, ", "", "not told to fence"},
	{"bounding the list of the unfenced", "election/previous.go", "unfenced = withHolders(unfenced, last)", "unfenced = withHolders(unfenced[max(0, len(unfenced)-2):], last)", "not told to fence"},
}

// TestMutants expects a seed to fail for each mutant. Without -mutants it checks
// only that each still matches the source.
func TestMutants(t *testing.T) {
	for _, mutant := range mutants {
		t.Run(mutant.name, func(t *testing.T) {
			original, err := filepath.Abs(filepath.Join("..", mutant.file))
			must(t, err)
			source, err := os.ReadFile(original)
			must(t, err)
			if count := strings.Count(string(source), mutant.rule); count != 1 {
				t.Fatalf("%s has %q %d times; bring this mutant up to date", mutant.file, mutant.rule, count)
			}
			if !*runMutants {
				return
			}
			changed, overlay := filepath.Join(t.TempDir(), "mutant.go"), filepath.Join(t.TempDir(), "overlay.json")
			must(t, os.WriteFile(changed, []byte(strings.Replace(string(source), mutant.rule, mutant.without, 1)), 0o600))
			replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{original: changed}})
			must(t, err)
			must(t, os.WriteFile(overlay, replacements, 0o600))

			out, _ := exec.Command("go", "test", "-vet=off", "-overlay", overlay, "-run", "TestSeeds", ".", "-seeds", "30000", "-symptom", mutant.symptom).CombinedOutput()
			caught := regexp.MustCompile(`broken promise (.*)\n.*-seed (\d+)`).FindSubmatch(out)
			if caught == nil {
				t.Fatalf("no seed showed %q:\n%s", mutant.symptom, out)
			}
			t.Logf("seed %s, %s", caught[2], caught[1])
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
