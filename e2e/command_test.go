//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

func TestStreamsArgumentsAndTheExitCodePassThrough(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	c.Env = []string{"BATON_TOKEN=inherited"}
	for _, code := range []int{0, 42} {
		script := fmt.Sprintf(`cat; printf '[%%s]' "$@" "$BATON_GROUP" "$BATON_ID"; env | grep -c ^BATON_TOKEN=[0-9]; cat <&3; ls -l /proc/$$/fd | grep socket; echo oops >&2; exit %d`, code)
		cmd := c.MemberCommand("a", append(shell(script), "sh", "--id", "", "two words", "\xff", "--", "--help"))
		cmd.Stdin = strings.NewReader("input\n")
		extra, err := os.Open("/proc/sys/kernel/ostype")
		testenv.Must(t, err)
		cmd.ExtraFiles = []*os.File{extra}
		p := c.Launch("a", cmd)
		testenv.Must(t, extra.Close())
		assertEqual(t, "the exit code", p.ExitCode(), code)
		assertEqual(t, "stdout", p.Stdout(), "input\n[--id][][two words][\xff][--][--help][billing][a]1\nLinux\n")
		assertContains(t, p.Stderr(), "oops\n")
	}
}

func TestSignalsReachTheCommandAndSpareAStandby(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	script := shell(`for s in HUP QUIT USR1 USR2; do trap "echo $s" $s; done; echo ready; while :; do sleep 0.05; done`)
	active := c.Launch("a", c.MemberCommand("a", script))
	awaitOutput(t, active, "ready")
	standby := c.Join("b")
	for name, sig := range map[string]syscall.Signal{"HUP": syscall.SIGHUP, "QUIT": syscall.SIGQUIT, "USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2} {
		standby.Signal(sig)
		active.Signal(sig)
		awaitOutput(t, active, name)
	}
	active.Signal(syscall.SIGTERM)
	assertEqual(t, "the successor", c.AwaitNext(testenv.Term{}).ID, "b")
	assertEqual(t, "the exit code", active.ExitCode(), 0)
}

func TestASecondInterruptKills(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	c.ActorFlags = []string{"-drain=1h"}
	a := c.Join("a", "--stop-timeout=1h")
	term := c.AwaitWhole(testenv.Term{})
	a.Signal(syscall.SIGINT)
	a.AwaitLog("stopping")
	a.Signal(syscall.SIGINT)
	assertEqual(t, "the exit code", a.ExitCode(), 1)
	c.AssertGone(term)
}

func TestRestartRejoinsWithGrowingPauses(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	a := c.Launch("a", c.MemberCommand("a", shell("exit 3"), "--restart"))
	a.AwaitLog("after=2s")
	assertContains(t, a.Stderr(), "after=500ms", "after=1s", "exited with code 3")
	a.Signal(syscall.SIGTERM)
	assertEqual(t, "the exit code", a.ExitCode(), 0)
}

func TestRestartOutlivesTheGuard(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	c.Join("a", "--restart")
	for term, round := c.AwaitWhole(testenv.Term{}), 0; round < 2; round++ {
		testenv.Must(t, syscall.Kill(c.Guard("a"), syscall.SIGKILL))
		term = c.AwaitWhole(term)
	}
}

func TestTheDeadlineHoldsWhenNobodyReadsTheLog(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, lease)
	relay, through := z.relayed(t)
	unread, full, err := os.Pipe()
	testenv.Must(t, err)
	defer unread.Close()
	defer full.Close()
	size, err := unix.FcntlInt(full.Fd(), unix.F_GETPIPE_SZ, 0)
	testenv.Must(t, err)
	_, err = full.Write(make([]byte, size))
	testenv.Must(t, err)

	cmd := z.MemberCommand("a", z.Actor(), through)
	cmd.Stderr = full
	a := z.Launch("a", cmd)
	term := z.AwaitWhole(testenv.Term{})
	z.Join("b")
	relay.BlackHole()
	z.AwaitNext(term)
	z.AssertGone(term)
	a.Signal(syscall.SIGTERM)
	assertEqual(t, "the exit code", a.ExitCode(), 0)
}

func TestAChildFromBeforeBatonIsSpared(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	member, pidFile := c.MemberCommand("a", c.Actor(), "--restart"), filepath.Join(t.TempDir(), "pid")
	cmd := cluster.Command("sh", append([]string{"-c", `sleep 60 & echo $! >"$0"; exec "$@"`, pidFile}, member.Args...)...)
	cmd.Env = member.Env
	c.Launch("a", cmd)
	term := c.AwaitWhole(testenv.Term{})
	var inherited, guard int
	pid, _ := os.ReadFile(pidFile)
	_, err := fmt.Sscan(string(pid)+testenv.Stat(term.PIDs[0])[1], &inherited, &guard)
	testenv.Must(t, err)
	testenv.Must(t, syscall.Kill(guard, syscall.SIGKILL))
	c.AwaitNext(term)
	assertEqual(t, "the earlier child's life", testenv.Running(inherited), true)
}

// onTerminal starts a member as the foreground job of a new terminal, and returns its keyboard.
func onTerminal(t *testing.T, c *cluster.Cluster, id string, command []string) (*testenv.Process, *os.File) {
	return launchOnTerminal(t, c, id, c.MemberCommand(id, command))
}

func launchOnTerminal(t *testing.T, c *cluster.Cluster, id string, cmd *exec.Cmd) (*testenv.Process, *os.File) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = keyboard.Close() })
	testenv.Must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	testenv.Must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	testenv.Must(t, err)
	defer terminal.Close()
	cmd.Stdin, cmd.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	p := c.Launch(id, cmd)
	p.AwaitLog("joined")
	return p, keyboard
}

func TestTheCommandReadsTheTerminalAndCtrlCEndsIt(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	a, keyboard := onTerminal(t, c, "a", append(shell(`read line; echo "got $line"; exec "$0" "$@"`), c.Actor()...))
	_, err := keyboard.WriteString("hello\n")
	testenv.Must(t, err)
	term := c.AwaitWhole(testenv.Term{})
	assertEqual(t, "stdout", a.Stdout(), "got hello\n")
	c.Join("b")
	_, err = keyboard.WriteString("\x03")
	testenv.Must(t, err)
	assertPrevious(t, c.AwaitWhole(term), "a", true)
	assertEqual(t, "the exit code", a.ExitCode(), 0)
}

func TestClosingTheTerminalEndsActiveAndStandby(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	a, keyboardOfA := onTerminal(t, c, "a", c.Actor())
	term := c.AwaitWhole(testenv.Term{})
	b, keyboardOfB := onTerminal(t, c, "b", c.Actor())
	c.Join("c")
	testenv.Must(t, keyboardOfB.Close())
	assertEqual(t, "the standby's exit code", b.ExitCode(), 0)
	testenv.Must(t, keyboardOfA.Close())
	assertEqual(t, "the successor", c.AwaitNext(term).ID, "c")
	assertEqual(t, "the exit code", a.ExitCode(), 0)
}

func TestStoppingTheMembersWholeProcessGroupEndsTheTerm(t *testing.T) {
	t.Parallel()
	c := onFiles(t, sturdy)
	log := newHookLog(t)
	c.Flags = []string{"--on-standby", log.note("standby")}
	a, _ := onTerminal(t, c, "a", c.Actor())
	term := c.AwaitWhole(testenv.Term{})
	b := c.Join("b")
	// This is what Ctrl-Z does under a shell.
	testenv.Must(t, syscall.Kill(-a.PID(), syscall.SIGSTOP))
	second := c.AwaitWhole(term)
	c.AssertGone(term)
	log.await("a standby")
	testenv.Must(t, syscall.Kill(-a.PID(), syscall.SIGCONT))
	b.Signal(syscall.SIGTERM)
	assertEqual(t, "who is active next", c.AwaitNext(second).ID, "a")
}

func TestACommandThatDiesOfTheSameSignalAsBatonEndsClean(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	a, keyboard := onTerminal(t, c, "a", shell("echo ready; exec sleep 100"))
	awaitOutput(t, a, "ready")
	_, err := keyboard.WriteString("\x03")
	testenv.Must(t, err)
	assertEqual(t, "the exit code", a.ExitCode(), 0)
	assertContains(t, a.Stderr(), "clean=true released=true")
}

func TestTheMemberSendsTermForAFrozenGuard(t *testing.T) {
	t.Parallel()
	c := onFiles(t, sturdy)
	a := c.Launch("a", c.MemberCommand("a", shell(`trap "echo stopping" TERM; echo ready; while :; do sleep 1 & wait; done`)))
	awaitOutput(t, a, "ready")
	testenv.Must(t, syscall.Kill(c.Guard("a"), syscall.SIGSTOP))
	awaitOutput(t, a, "stopping")
}

func TestAGuardThatThawsAfterTheMembersTermDoesNotEndTheMember(t *testing.T) {
	t.Parallel()
	c := onFiles(t, lease)
	a := c.Launch("a", c.MemberCommand("a", shell(`trap "exit 0" TERM; echo $$; while :; do sleep 1 & wait; done`)))
	// The thawed guard meets the command's exit and its own deadline in either order.
	for round := range 8 {
		testenv.Wait(t, "the next term", func() bool { return len(strings.Fields(a.Stdout())) > round || a.Exited() })
		if a.Exited() {
			t.Fatal("the member took its own TERM for the command's wish to leave")
		}
		guard := c.Guard("a")
		command, err := strconv.Atoi(strings.Fields(a.Stdout())[round])
		testenv.Must(t, err)
		testenv.Must(t, syscall.Kill(guard, syscall.SIGSTOP))
		testenv.Wait(t, "the command's exit", func() bool { return !testenv.Running(command) })
		if slices.Contains(testenv.Children(a.PID()), guard) {
			_ = syscall.Kill(guard, syscall.SIGCONT)
		}
	}
}

func TestADescendantThatSurvivesKillEndsTheMemberWithNoRelease(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can start a descendant as another user")
	}
	c := onFiles(t, sturdy)
	member := c.MemberCommand("a", shell(`setpriv --reuid 65534 sleep 60 & echo $!; until grep -q '^Uid:.65534' /proc/$!/status; do :; done`))
	const powers = "+setuid,+dac_override"
	cmd := cluster.Command("setpriv", append([]string{"--reuid", "65533", "--inh-caps", powers, "--ambient-caps", powers}, member.Args...)...)
	cmd.Env = member.Env
	a := c.Launch("a", cmd)
	assertEqual(t, "the exit code", a.ExitCode(), 1)
	assertContains(t, a.Stderr(), "survived SIGKILL", "released=false")
	var survivor int
	_, err := fmt.Sscan(a.Stdout(), &survivor)
	testenv.Must(t, err)
	testenv.Must(t, syscall.Kill(survivor, syscall.SIGKILL))
}
