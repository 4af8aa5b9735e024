//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/mail"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

func onZooKeeperAndFiles(t *testing.T, test func(*testing.T, *cluster.Cluster)) {
	t.Parallel()
	t.Run("zookeeper", func(t *testing.T) { t.Parallel(); test(t, onZooKeeper(t, endless).Cluster) })
	t.Run("file", func(t *testing.T) { t.Parallel(); test(t, onFiles(t, endless)) })
}

func saveText(t *testing.T, path, text string) {
	t.Helper()
	testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
}

func awaitNote(t *testing.T, log hookLog, line string) {
	t.Helper()
	testenv.Wait(t, "the note "+line, func() bool { return slices.Contains(log.lines(), line) })
}

// hangUp sends HUP, and waits for one more of a text in the log.
func hangUp(t *testing.T, p *testenv.Process, text string) {
	t.Helper()
	before := strings.Count(p.Stderr(), text)
	p.Signal(syscall.SIGHUP)
	testenv.Wait(t, text+" in the log", func() bool { return strings.Count(p.Stderr(), text) > before })
}

func untilExists(path string) string { return "until [ -e " + path + " ]; do sleep 0.05; done" }

func TestHUPReloadsTheCrontabAndKeepsTheTermAndTheRuns(t *testing.T) {
	onZooKeeperAndFiles(t, func(t *testing.T, c *cluster.Cluster) {
		log, folder, gate := newHookLog(t), t.TempDir(), t.TempDir()+"/gate"
		saveText(t, folder+"/backup", "BATON_NAME=backup\n* * * * * ? "+log.note("starts")+"; "+untilExists(gate)+"; "+log.note("ends"))
		a := joinCron(c, "a", nil, "--crontab", folder)
		awaitNote(t, log, "a starts")
		b := joinCron(c, "b", nil, "--crontab", folder)
		token := c.Status().Active.Token
		warnings := func(want int) {
			testenv.Wait(t, fmt.Sprint(want, " warnings in the status"), func() bool {
				got := 0
				for _, member := range c.Status().Members {
					got += strings.Count(member.Warning, "/new: line 2")
				}
				return got == want
			})
		}

		testenv.Must(t, os.Remove(folder+"/backup"))
		saveText(t, folder+"/new", "* * * * * ? "+log.note("new")+"\n0 2 * * PW=hunter run\n@leak run\n")
		hangUp(t, a, "the old jobs stay")
		hangUp(t, b, "the old jobs stay")
		warnings(2)
		status := c.MustOperate("status")
		assertContains(t, status, "the old jobs stay", "line 2 is bad")
		assertContains(t, a.Stderr(), "line 2: the schedule needs 5 fields", "@leak")
		assertEqual(t, "that the status quotes the crontab", strings.Contains(status, "leak"), false)
		assertNoSecret(t, "the status or the log", status+a.Stderr())
		assertEqual(t, "what has run", fmt.Sprint(log.lines()), "[a starts]")

		saveText(t, folder+"/new", "* * * * * ? "+log.note("new")+"\n0 0 31 2 * "+log.note("parked")+"\n")
		hangUp(t, a, "msg=reloaded")
		warnings(1)
		assertContains(t, a.Stderr(), "/new: line 2: the schedule", "never fires")
		awaitNote(t, log, "a new")
		// The run of the job that is gone goes on to its end.
		saveText(t, gate, "")
		awaitNote(t, log, "a ends")
		assertEqual(t, "the token", c.Status().Active.Token, token)
		assertContains(t, c.Baton("cron", "list", "--group", cluster.Group).Stdout(), "/new:1)", "/new:2)")

		hangUp(t, b, "msg=reloaded")
		warnings(0)
		c.MustOperate("handover")
		awaitNote(t, log, "b new")
		testenv.Must(t, os.Remove(folder+"/new"))
		hangUp(t, b, "jobs=0")
		assertEqual(t, "the starts of the old job", strings.Count(fmt.Sprint(log.lines()), "starts"), 1)
	})
}

func TestEachLineOfAJobIsLabelledInTheLog(t *testing.T) {
	t.Parallel()
	c, gate, log := onFiles(t, endless), t.TempDir()+"/gate", newHookLog(t)
	crontab := writeFile(t, `BATON_NAME=chatty
* * * * * ? seq 5000; echo 'a"b' >&2; printf '\033[1m\r\n'; head -c 20000 /dev/zero | tr '\0' x; printf '\nunended'; exec sleep 600
* * * * * ? /bin/mkdir `+gate+`.once 2>/dev/null || exec sleep 600; (`+untilExists(gate)+`; echo orphan; `+log.note("survived")+`) & printf early
`)
	a := joinCron(c, "a", nil, "--crontab", crontab, "--log-format=json", "--stop-timeout=0s")
	// A process that a run has left neither holds the run up nor loses its output.
	awaitEntry(t, c, cron.Succeeded)
	a.AwaitLog(`"line":"early"`)
	saveText(t, gate, "")
	log.await("a survived")
	a.AwaitLog(`"line":"` + strings.Repeat("x", 20000-16<<10) + `"`)
	a.Signal(syscall.SIGTERM)
	assertEqual(t, "the exit code", a.ExitCode(), 0)

	lines := make(map[string][]string)
	for text := range strings.Lines(a.Stderr()) {
		var record struct{ Msg, Job, Label, Line string }
		if testenv.Must(t, json.Unmarshal([]byte(text), &record)); record.Msg == "output" {
			job := record.Job
			if record.Label != "" {
				job = record.Label
			}
			lines[job] = append(lines[job], record.Line)
		}
	}
	var want []string
	for i := range 5000 {
		want = append(want, strconv.Itoa(i+1))
	}
	want = append(want, `a"b`, "\033[1m", strings.Repeat("x", 16<<10), strings.Repeat("x", 20000-16<<10), "unended")
	assertEqual(t, "that every line is logged, in order", slices.Equal(lines["chatty"], want), true)
	assertEqual(t, "the unnamed job's lines", fmt.Sprint(lines["mkdir ("+crontab+":3)"]), "[early orphan]")
	assertEqual(t, "stdout", a.Stdout(), "")
}

func TestJobsRunOnWhileNobodyReadsTheLog(t *testing.T) {
	t.Parallel()
	c, log := onFiles(t, endless), newHookLog(t)
	unread, stderr, err := os.Pipe()
	testenv.Must(t, err)
	defer unread.Close()
	defer stderr.Close()
	cmd := c.MemberCommand("a", shell("seq 30000; exit 1"), everySecond, "--on-failure", log.note("$(tail -1)"))
	cmd.Args, cmd.Stderr = slices.Insert(cmd.Args, 1, "cron"), stderr
	c.Launch("a", cmd)
	testenv.Wait(t, "two failures", func() bool { return len(log.lines()) >= 2 })
	assertEqual(t, "the ends of their output", fmt.Sprint(log.lines()[:2]), "[a 30000 a 30000]")
}

func TestOnFailureGetsTheOutputAndOutlivesACrash(t *testing.T) {
	onZooKeeperAndFiles(t, func(t *testing.T, c *cluster.Cluster) {
		log, job := newHookLog(t), shell("seq 20000; echo no space >&2; exit 3")
		c.Flags = []string{"--schedule=0 0 30 2 *", "--name=backup", "--keep-output=1K", "--hook-timeout=10m",
			"--on-failure", log.note("$BATON_OUTCOME $BATON_EXIT_CODE $(tail -2 | xargs)") + `; [ $BATON_ID = c ] || sleep 600`}
		a := joinCron(c, "a", job)
		a.AwaitLog("never fires")
		testenv.Wait(t, "the job to be listed", func() bool {
			return strings.Contains(c.Baton("cron", "list", "--group", cluster.Group).Stdout(), "backup")
		})
		assertEqual(t, "the trigger's exit code", c.Baton("cron", "trigger", "--group", cluster.Group, "backup").ExitCode(), 0)
		log.await("a failed 3 20000 no space")
		b := joinCron(c, "b", job)
		a.Kill()
		log.await("b failed 3 20000 no space")
		testenv.Must(t, syscall.Kill(c.Guard("b"), syscall.SIGKILL))
		b.ExitCode()
		joinCron(c, "c", job)
		log.await("c failed 3 20000 no space")
	})
}

func TestOnFailureIsCalledForMissedTimes(t *testing.T) {
	t.Parallel()
	c, log := onFiles(t, endless), newHookLog(t)
	c.Flags = []string{everySecond, "--catch-up=off", "--on-failure", log.note("$BATON_JOB_LABEL $BATON_OUTCOME $((BATON_MISSED_COUNT > 0)) [$(cat)]")}
	a := joinCron(c, "a", []string{"true"})
	awaitEntry(t, c, cron.Succeeded)
	a.Signal(syscall.SIGTERM)
	a.ExitCode()
	joinCron(c, "b", []string{"true"}, "--takeover-delay=3s")
	awaitNote(t, log, "b true missed 1 []")
}

func TestOutputIsMailedThroughSendmail(t *testing.T) {
	t.Parallel()
	c, bin, box := onFiles(t, endless), t.TempDir(), t.TempDir()
	testenv.Must(t, os.WriteFile(bin+"/sendmail", []byte(`#!/bin/sh
[ "$4" != refused ] || { echo no such sender; exit 67; }
{ echo "Arguments: $*"; cat; } >`+bin+`/$$ && mv `+bin+`/$$ `+box+"\n"), 0o700))
	c.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH")}
	crontab := filepath.Join(t.TempDir(), "é\nBcc: b")
	saveText(t, crontab, `* * * * * ? echo before MAILTO
MAILTO=ops@baton.invalid, root
* * * * * ? echo 'To: a'; echo . >&2; echo end # hunter
* * * * * ? true
* * * * * ? -n echo fine
MAILFROM=cron@baton.invalid
BATON_NAME=broken
* * * * * ? -n echo bad; exit 3
MAILFROM=refused
* * * * * ? echo lost
MAILTO=""
* * * * * ? echo after MAILTO
`)
	a := joinCron(c, "a", nil, "--crontab", crontab)
	a.AwaitLog("exited with code 67: no such sender")
	// The mail of the runs under way is sent before the member exits.
	a.Signal(syscall.SIGTERM)
	assertEqual(t, "the exit code", a.ExitCode(), 0)

	files, _ := filepath.Glob(box + "/*")
	mails := make(map[string]mail.Header)
	for _, file := range files {
		text, err := os.ReadFile(file)
		testenv.Must(t, err)
		assertNoSecret(t, "a mail", string(text))
		message, err := mail.ReadMessage(strings.NewReader(string(text)))
		testenv.Must(t, err)
		body, _ := io.ReadAll(message.Body)
		mails[string(body)] = message.Header
	}
	report, failure := mails["To: a\n.\nend\n"], mails["bad\n"]
	if len(mails) != 2 || report == nil || failure == nil {
		t.Fatalf("the mails are %q", mails)
	}
	subject, err := new(mime.WordDecoder).DecodeHeader(report.Get("Subject"))
	testenv.Must(t, err)
	assertContains(t, subject, "Cron <", "> echo (", "é?Bcc: b:3)")
	assertEqual(t, "the report's arguments and recipients", report.Get("Arguments")+"|"+report.Get("To")+"|"+report.Get("Bcc"), "-i -t|ops@baton.invalid, root|")
	assertContains(t, failure.Get("Subject"), "> broken: failed, code 3")
	assertEqual(t, "the failure's sender", failure.Get("Arguments")+"|"+failure.Get("From"), "-i -t -f cron@baton.invalid|cron@baton.invalid (Cron Daemon)")
}

func TestTheStatusShowsAReloadThatSkipsAFile(t *testing.T) {
	t.Parallel()
	c, folder := onFiles(t, endless), t.TempDir()
	saveText(t, folder+"/backup", "0 2 * * * true")
	a := joinCron(c, "a", nil, "--crontab", folder)
	testenv.Wait(t, "a term", func() bool { return strings.Contains(a.Stderr(), "msg=active") })
	testenv.Must(t, os.Rename(folder+"/backup", folder+"/backup.cron"))
	hangUp(t, a, "msg=reloaded")
	testenv.Wait(t, "a warning", func() bool { return c.Status().Problem != "" })
	assertContains(t, c.Status().Problem, "has left no job", "backup.cron is not read")
}
