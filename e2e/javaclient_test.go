//go:build linux && clients

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/store/filestore"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/clients"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// javaHost is a sidecar, at first alone in its group, which a case in Java controls by printing requests.
type javaHost struct {
	*cluster.Cluster
	t       *testing.T
	address string
}

func (h javaHost) start(flags ...string) {
	h.Launch("a", h.MemberCommand("a", nil, append(flags, "--sidecar", h.address, "--no-health")...)).AwaitLog("joined")
}

// lastToken returns that of the sidecar's latest term.
func (h javaHost) lastToken() (token int64) {
	for _, match := range regexp.MustCompile(`msg=active .* token=(\d+)`).FindAllStringSubmatch(h.Members["a"].Stderr(), -1) {
		token, _ = strconv.ParseInt(match[1], 10, 64)
	}
	return token
}

// answer does what Cases.ask has asked for.
func (h javaHost) answer(request string) string {
	t, sidecar := h.t, h.Members["a"]
	var words []string
	switch verb, argument, _ := strings.Cut(request, " "); verb {
	case "start":
		h.start(strings.Fields(argument)...)
	case "kill":
		h.KillHost("a")
		sidecar.ExitCode()
	case "freeze":
		sidecar.Signal(syscall.SIGSTOP)
		testenv.Wait(t, "the sidecar to stop", func() bool {
			threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", sidecar.PID()))
			return !slices.ContainsFunc(threads, func(path string) bool {
				stat, _ := os.ReadFile(path)
				return !strings.Contains(string(stat), ") T ")
			})
		})
	case "thaw":
		sidecar.Signal(syscall.SIGCONT)
	case "cordon":
		// The command waits for the drain, which waits for the case.
		testenv.Start(t, cluster.Command(h.Binary, "cordon", "--force", "--store", h.Store, "--group", cluster.Group, "a"))
	case "uncordon":
		h.MustOperate("uncordon", "a")
	case "join":
		h.Launch("b", h.MemberCommand("b", nil, "--no-health", "--http", testenv.FreeAddress(t))).AwaitLog("joined")
	case "handover":
		h.MustOperate("handover", "--to", "a")
	case "ended":
		if awaitEnd(t, h.Cluster, h.lastToken()).Clean {
			return "clean"
		}
		return "unclean"
	case "trigger":
		chore(t, h.Cluster, "trigger", argument)
	case "outcomes":
		for _, entry := range cronHistory(t, h.Cluster) {
			words = append(words, entry.Job+"="+string(entry.Outcome))
		}
	case "jobs":
		var jobs []struct{ Name, Zone string }
		testenv.Must(t, json.Unmarshal([]byte(h.Baton("cron", "list", "--group", cluster.Group, "--json").Stdout()), &jobs))
		for _, job := range jobs {
			words = append(words, job.Name+"="+job.Zone)
		}
	case "log":
		words = strings.Fields(sidecar.Stderr())
	case "unused":
		return testenv.Port(testenv.FreeAddress(t))
	case "passed":
	default:
		t.Fatalf("the case asked for %q", request)
	}
	return strings.Join(words, " ")
}

// runJavaCases runs each static method of a class that has neither parameters nor a modifier of access.
func runJavaCases(t *testing.T, class string, jars ...string) {
	program := clients.JavaProgram(t, class, jars...)
	source := testenv.ReadSource(t, "internal/testenv/clients/java/"+class+".java")
	cases := regexp.MustCompile(`(?m)^    static void (\w+)\(\)`).FindAllStringSubmatch(source, -1)
	if len(cases) == 0 {
		t.Fatalf("%s has no cases", class)
	}
	for _, match := range cases {
		t.Run(match[1], func(t *testing.T) {
			t.Parallel()
			store := filestore.URL(filepath.Join(t.TempDir(), "store"))
			host := javaHost{cluster.New(t, testenv.Build(t, "cmd/baton"), store, sturdy), t, testenv.FreeAddress(t)}
			host.start()
			cmd := cluster.Command(program[0], slices.Concat(program[1:], match[1:])...)
			cmd.Dir, cmd.Env = t.TempDir(), append(cmd.Env, "BATON_SIDECAR="+host.address)
			answers, err := cmd.StdinPipe()
			testenv.Must(t, err)
			java := testenv.Start(t, cmd)
			for done := 0; ; {
				var request string
				var found bool
				testenv.Wait(t, "the case to go on", func() bool {
					exited := java.Exited()
					request, _, found = strings.Cut(java.Stdout()[done:], "\n")
					return found || exited
				})
				if !found {
					break
				}
				done += len(request) + 1
				_, _ = fmt.Fprintln(answers, host.answer(request)) // The case may have ended.
			}
			if java.ExitCode() != 0 || !strings.HasSuffix(java.Stdout(), "passed\n") {
				t.Errorf("the case exited with %d", java.ExitCode())
			}
		})
	}
}

func TestClientJavaCore(t *testing.T) { runJavaCases(t, "CoreCases") }

func TestClientJavaSpring(t *testing.T) {
	runJavaCases(t, "SpringCases", append(clients.SpringClassPath(), testenv.Jars(t, "spring3-transaction"))...)
}

func TestClientJavaSpringWithClassProxies(t *testing.T) {
	runJavaCases(t, "ClassProxyCases", slices.Concat([]string{clients.SpringASM(t), testenv.Jars(t, "spring3-transaction")}, clients.SpringClassPath())...)
}

func TestClientJavaFilterInJetty(t *testing.T) {
	runJavaCases(t, "JettyCases", testenv.Jars(t, "servlet-api", "jetty9-server", "jetty9-servlet", "jetty9-security", "jetty9-http", "jetty9-io", "jetty9-util"))
}

func TestClientJavaFilterInTomcat(t *testing.T) {
	runJavaCases(t, "TomcatCases", testenv.Jars(t, "tomcat10-embed-core", "jakarta-annotation-api"))
}

func TestClientJavaFiltersDifferOnlyInTheirPackages(t *testing.T) {
	folder := "clients/java/src/main/java/io/github/batonha/servlet/"
	javax := testenv.ReadSource(t, folder+"javax/ActiveFilter.java")
	if strings.ReplaceAll(javax, "javax", "jakarta") != testenv.ReadSource(t, folder+"jakarta/ActiveFilter.java") {
		t.Error("the two filters differ; make the same change in both")
	}
}

func TestClientJavaGuidesProgramRunsFromTheJar(t *testing.T) {
	t.Parallel()
	_, rest, _ := strings.Cut(testenv.ReadSource(t, "docs/guides/java.md"), "```java\n")
	source, _, _ := strings.Cut(rest, "```")
	if lines := len(strings.FieldsFunc(source, func(r rune) bool { return r == '\n' })); lines > 10 {
		t.Errorf("the program has %d lines", lines)
	}
	folder := t.TempDir()
	testenv.Must(t, os.WriteFile(filepath.Join(folder, "Billing.java"), []byte(source), 0o600))
	testenv.Must(t, exec.Command("cp", clients.JavaJar(t), filepath.Join(folder, "baton-client.jar")).Run())

	c, address := cluster.New(t, testenv.Build(t, "cmd/baton"), filestore.URL(filepath.Join(t.TempDir(), "store")), 10*time.Second), testenv.FreeAddress(t)
	cmd := cluster.Command("java", "-cp", "baton-client.jar", "Billing.java")
	cmd.Dir, cmd.Env = folder, append(cmd.Env, "BATON_SIDECAR="+address)
	java := testenv.Start(t, cmd)
	c.Launch("a", c.MemberCommand("a", nil, "--sidecar", address))
	awaitOutput(t, java, "invoicing for")
	token := c.Status().Active.Token
	awaitOutput(t, java, fmt.Sprint("with token ", token))
	java.Signal(syscall.SIGTERM)
	java.ExitCode()
	assertEqual(t, "whether the term ended clean", awaitEnd(t, c, token).Clean, true)
	assertEqual(t, "the first run's outcome", string(cronHistory(t, c)[0].Outcome), "succeeded")
}
