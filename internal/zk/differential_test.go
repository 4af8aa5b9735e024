//go:build linux && interop

package zk

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
)

var differentialSeeds = flag.Uint64("seeds", 3, "how many scripts the differential test plays")

// TestInteropRandomCommandsGiveWhatJavasClientGives plays a script through each client in turn, under a root of
// its own. The server is otherwise idle, so even the zxids must agree, counted from the root's.
func TestInteropRandomCommandsGiveWhatJavasClientGives(t *testing.T) {
	t.Parallel()
	server := serverWithFlags(t, "-Dzookeeper.extendedTypesEnabled=true", "-Dznode.container.checkIntervalMs=86400000")
	relay, admin, java := testenv.NewRelay(t, server.Address), server.Admin(t), startPlainClient(t)
	seen := make(map[string]int)
	for seed := range *differentialSeeds {
		root := testenv.Chroot()
		runner := newCommandRunner(t, relay.Address, root)
		ours := newPlayer(t, relay, admin, root, runner.conn.Owner, runner.answer)
		writer := &scriptWriter{Rand: rand.New(rand.NewPCG(seed, 0)), nodes: []string{"/"}, watches: make(map[string]bool)}
		var script, answers []string
		for range 700 {
			command := writer.next()
			result, events := ours.play(command)
			if writer.learn(command, result, events); len(script)%10 == 0 {
				writer.nodes = ours.nodes()
			}
			script, answers = append(script, command), append(answers, fmt.Sprintf("%s %q", result, events))
			tally(seen, command, result, events)
		}
		runner.client.Close()

		// With one address, Java's client would sleep a second more at each reconnect.
		root = testenv.Chroot()
		owner, err := strconv.ParseInt(strings.TrimSpace(java("open "+relay.Address+","+relay.Address+root)), 10, 64)
		testenv.Must(t, err)
		theirs := newPlayer(t, relay, admin, root, owner, java)
		for i, command := range script {
			result, events := theirs.play(command)
			if want := fmt.Sprintf("%s %q", result, withoutJavasExtras(command, events)); answers[i] != want {
				t.Fatalf("seed %d, command %d: %.500s\nJava: %.2000s\nours: %.2000s", seed, i, command, want, answers[i])
			}
		}

		// Of the very same nodes, both must say the very same.
		reader := newCommandRunner(t, server.Address, root)
		for _, name := range theirs.nodes() {
			if got, want := reader.answer("get "+name+" -"), java("get "+name+" -"); got != want {
				t.Errorf("seed %d, %s:\nJava: %.500s\nours: %.500s", seed, name, want, got)
			}
		}
		reader.client.Close()
		java("close")
	}
	assertCovered(t, seen)
}

func startPlainClient(t *testing.T) (answer func(command string) string) {
	cmd := exec.Command("java", append([]string{"-XX:TieredStopAtLevel=1"}, testenv.Curator(t, "internal/testenv/curator/PlainClient.java")...)...)
	commands, err := cmd.StdinPipe()
	testenv.Must(t, err)
	from, to, err := os.Pipe()
	testenv.Must(t, err)
	t.Cleanup(func() { _ = from.Close() })
	cmd.Stdout = to
	testenv.Start(t, cmd)
	testenv.Must(t, to.Close())
	answers := bufio.NewReader(from)
	return func(command string) string {
		testenv.Must(t, from.SetReadDeadline(time.Now().Add(time.Minute)))
		_, _ = fmt.Fprintln(commands, command) // The read fails too.
		line, err := answers.ReadString('\n')
		if err != nil {
			t.Fatalf("%.500s: %v", command, err)
		}
		return strings.TrimSuffix(line, "\n")
	}
}

// player gives commands to one client, and takes out of its answers what depends on the run.
type player struct {
	t           *testing.T
	relay       *testenv.Relay
	admin       testenv.Admin
	root        string
	owner, zxid int64
	answer      func(command string) string
}

func newPlayer(t *testing.T, relay *testenv.Relay, admin testenv.Admin, root string, owner int64, answer func(string) string) player {
	admin.Put(root, "")
	_, stat, err := admin.Get(root)
	testenv.Must(t, err)
	return player{t, relay, admin, root, owner, stat.Czxid, answer}
}

func (p player) nodes() []string {
	names := []string{"/"}
	for i := 0; i < len(names); i++ {
		children, _, _ := p.admin.Children(path.Join(p.root, names[i])) // It may be hidden.
		for _, child := range slices.Sorted(slices.Values(children)) {
			names = append(names, path.Join(names[i], child))
		}
	}
	return names
}

var statStart = regexp.MustCompile(`\{\d+ \d+ \d+ \d+ -?\d+`)

func (p player) play(command string) (result string, events []string) {
	verb, writes, _ := strings.Cut(command, " ")
	others := func() {
		for _, op := range parseWrites(writes) {
			op.write.Path = p.root + op.write.Path
			_ = p.admin.Multi(op.write)
		}
	}
	switch verb {
	case "other":
		others()
	case "reconnect":
		whileAway(p.relay, others)
	}
	result, fired, _ := strings.Cut(p.answer(command), "\t")
	result = statStart.ReplaceAllStringFunc(result, func(stat string) string {
		var created, modified, createdAt, modifiedAt, owner int64
		_, err := fmt.Sscanf(stat, "{%d %d %d %d %d", &created, &modified, &createdAt, &modifiedAt, &owner)
		testenv.Must(p.t, err)
		return fmt.Sprintf("{%d %d ephemeral=%v mine=%v", created-p.zxid, modified-p.zxid, owner != 0, owner == p.owner)
	})
	events = strings.FieldsFunc(fired, func(r rune) bool { return r == ',' })
	// Neither client has an order for the paths that it restores, nor Java's for the watchers of one event.
	what := func(event string) string { return event[:strings.LastIndex(event, " ")] }
	for first, last := 0, 0; first < len(events); first = last {
		for last < len(events) && (verb == "reconnect" || what(events[last]) == what(events[first])) {
			last++
		}
		slices.Sort(events[first:last])
	}
	return result, events
}

// withoutJavasExtras drops the events that Java's client gives a persistent watcher only because another
// watch has asked for them: lists of children for a recursive one, and what the server replays after a reconnect.
// Our persistent watches end with their connection, so that no caller takes such a part for the whole.
func withoutJavasExtras(command string, events []string) []string {
	return slices.DeleteFunc(events, func(event string) bool {
		word := strings.Fields(event)
		return word[0] == "NodeChildrenChanged" && word[2][0] == 'R' || strings.HasPrefix(command, "reconnect") && isLasting(word[2])
	})
}

func tally(seen map[string]int, command, result string, events []string) {
	word := strings.Fields(command)
	switch outcome := strings.Fields(result + " ok"); {
	case outcome[0] == "error":
		seen["error "+outcome[1]]++
	case word[0] == "create":
		seen["mode "+word[4]]++
	default:
		seen[word[0]]++
	}
	for _, event := range events {
		fields := strings.Fields(event)
		if seen[fields[0]+" "+fields[2][:1]]++; word[0] == "reconnect" {
			seen["replayed "+fields[0]]++
		}
	}
}

// assertCovered keeps the scripts from passing by doing too little.
func assertCovered(t *testing.T, seen map[string]int) {
	const wanted = "mode 0,mode 1,mode 2,mode 3,mode 4,mode 5,mode 6,set,delete,multi,get,exists,children,getall,listall,getacl,setacl,unwatch," +
		"error -101,error -102,error -103,error -108,error -110,error -111,error -114," +
		"NodeCreated d,NodeDataChanged d,NodeDeleted d,NodeChildrenChanged c,NodeDeleted c," +
		"NodeCreated P,NodeDataChanged P,NodeDeleted P,NodeChildrenChanged P,NodeCreated R,NodeDataChanged R,NodeDeleted R," +
		"replayed NodeCreated,replayed NodeDataChanged,replayed NodeDeleted,replayed NodeChildrenChanged"
	for what := range strings.SplitSeq(wanted, ",") {
		if seen[what] == 0 {
			t.Errorf("no script had %s", what)
		}
	}
	t.Log(seen)
}
