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
	{"3: a read confirms the latest attempt", "election/record.go", "confirmed := r.attempts[i]", "confirmed := r.attempts[i]\nconfirmed.sent = r.attempts[len(r.attempts)-1].sent", "both hold"},
	{"4: releasing before the work has stopped", "election/term.go", "if !t.working {\n\t\tt.releases", "if !t.working || t.cause != nil {\n\t\tt.releases", "both hold"},
	{"4: no renewal during a drain", "election/term.go", "t.renewable && (announce", "t.renewable && t.cause == nil && (announce", "last through its drain"},
	{"4: repeating a release on a new connection", "election/term.go", "t.releases > 0 &&", "false &&", "both hold"},
	{"4: renewing past the stop timeout", "election/term.go", "t.overran, t.renewable = true, false", "t.overran = true", "had overrun"},
	{"4: releasing a lapsed term", "election/term.go", "t == nil || t.expired || m.dataLost()", "t == nil || m.dataLost()", "both hold"},
	{"6: taking an older record", "election/record.go", "r.Record.OlderThan(r.newest) ||", "", "older than one"},
	{"5: taking a held record at once", "election/record.go", "return r.since + r.Record.Lease.Duration()", "return r.since", "both hold"},
	{"5: waiting for one's own lease", "election/record.go", "return r.since + r.Record.Lease.Duration()", "return r.since + m.lease", "both hold"},
	{"5: not restarting the wait on a new revision", "election/record.go", "since: m.now.Clock, doubted", "since: map[bool]time.Duration{true: m.now.Clock, false: r.since}[broken], doubted", "both hold"},
	{"6: lost data counts as a release", "election/record.go", "case r.Record.State == format.Released:", "case r.Record.State != format.Held:", "both hold"},
	{"6: waiting only for one's own lease", "election/record.go", "lease >= r.longest", "lease == r.longest", "both hold"},
	{"6: trusting the first read of a connection", "election/record.go", "doubted: broken && !m.newcomer()", "doubted: broken && false", "both hold"},
	{"6: trusting a late first contact", "election/record.go", " && m.now.Clock-m.joinedAt <= m.lease", "", "took lost data|both hold"},
	{"6: an operator's swap ends the doubt", "election/record.go", "r.Snapshot = snapshot", "r.Snapshot, r.doubted = snapshot, false", "both hold"},
	{"10: ignoring a pause", "election/policy.go", "m.policy().Paused && !m.heldLast()", "false && !m.heldLast()", "while paused"},
	{"10: ignoring a cordon", "election/policy.go", "m.fit() && m.policy().Admits(m.line.own.Registration)", "m.fit()", "while cordoned"},
	{"10: no reservation for a target", "election/policy.go", "present || !m.listedSince(r.steadySince)", "present && false", "was kept for|gave the role to"},
	{"forgetting who is unfenced", "election/record.go", " Unfenced: previousOf(*r.Record).Unfenced,", "", "not told to fence"},
	{"7: a token from the clock alone", "election/record.go", "max(r.newest.Token+1, ", "max(", "token"},
	{"7: no floor from the store's clock", "election/record.go", ", m.recovery.storeTime)", ")", "below the store's clock"},
	{"11: trusting a store that has just restarted", "election/record.go", "max(m.recovery.recovered, m.recovery.returned)", "m.recovery.returned", "both hold"},
	{"11: trusting a store of unknown age", "election/record.go", "if broken && m.newcomer() {", "if broken && m.newcomer() && !m.recovery.guessed {", "both hold"},
	{"11: trusting a store that failed a read", "election/recovery.go", "if e.missed || lastLink", "if lastLink", "both hold"},
	{"11: trusting a store that was dialled in vain", "election/recovery.go", "snapshot.SinceOutage > 0", "false", "both hold"},
	{"11: waiting only for one's own lease", "election/record.go", "r.lostBy+r.longest)", "r.lostBy+m.lease)", "both hold"},
	{"11: keeping an outage to oneself", "election/recovery.go", "first.State = format.Lost", "", "founded a free group"},
	{"11: not telling the work of a loss", "election/term.go", "taken.previous.Recovered = m.recoveredAt()", "", "not told when"},
	{"bounding the list of the unfenced", "election/policy.go", "unfenced = withHolders(unfenced, last)", "unfenced = withHolders(unfenced[max(0, len(unfenced)-2):], last)", "not told to fence"},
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

			out, _ := exec.Command("go", "test", "-vet=off", "-overlay", overlay, "-run", "TestSeeds", ".", "-seeds", "10000", "-symptom", mutant.symptom).CombinedOutput()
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
