//go:build linux

package pgcluster

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/baton-ha/baton/internal/testenv"
)

// Host is one machine of a cluster: a member, its server and their files.
type Host struct {
	ID string
	// Folder is the home of the host's user. DataDir is in it, and does not exist at first.
	Folder, DataDir string
	// Address is where the server listens, and clients connect. Other hosts connect to Advertised.
	Address, Advertised string
	// HTTP is the member's --http.
	HTTP string

	c       *Cluster
	init    *exec.Cmd
	input   io.WriteCloser
	started chan int
	store   *testenv.Relay
	// service is the command that Restart repeats, and member its process.
	service []string
	member  int

	// These are guarded by the cluster's lock. boots counts the host's crashes.
	exits map[int]int
	down  bool
	boots int
}

// Add makes a host on which nothing runs yet.
func (c *Cluster) Add(id string) *Host {
	t := c.t
	t.Helper()
	h := &Host{
		ID: id, Folder: filepath.Join(c.folder, id), DataDir: filepath.Join(c.folder, id, "data"),
		Address: testenv.FreeAddress(t), HTTP: testenv.FreeAddress(t),
		c: c, started: make(chan int, 1), exits: make(map[int]int),
	}
	testenv.Must(t, os.Mkdir(h.Folder, 0o700))
	c.own(h.Folder)
	if h.Advertised = h.Address; !c.Direct {
		h.store = testenv.NewRelay(t, c.Store.Address)
		h.relay()
	}
	h.init = exec.Command(testenv.Build(t, "internal/testenv/pgcluster/hostinit"))
	h.init.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var err error
	h.input, err = h.init.StdinPipe()
	testenv.Must(t, err)
	reports, err := h.init.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, h.init.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		h.listen(reports)
	}()
	artifacts := t.ArtifactDir()
	t.Cleanup(func() {
		h.Kill()
		_ = h.input.Close()
		<-ended
		_ = h.init.Wait()
		h.report(artifacts)
	})
	c.update(func() { c.hosts = append(c.hosts, h) })
	return h
}

func (h *Host) String() string { return h.ID }

func (h *Host) listen(reports io.Reader) {
	for {
		var event string
		var pid, code int
		if _, err := fmt.Fscanln(reports, &event, &pid, &code); err != nil {
			return
		}
		if event == "started" {
			h.c.update(func() { delete(h.exits, pid) })
			h.started <- pid
		} else {
			h.c.update(func() { h.exits[pid] = code })
		}
	}
}

// report keeps the host's logs, and shows their ends if the test has failed.
func (h *Host) report(artifacts string) {
	t := h.c.t
	for name, log := range map[string]string{"member": h.Log(), "server": h.ServerLog()} {
		_ = os.WriteFile(filepath.Join(artifacts, h.ID+"-"+name+".log"), []byte(log), 0o600)
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic:") {
			t.Errorf("the %s of %s reported a race or a panic", name, h)
		}
		if strings.Contains(log, Password[:4]) {
			t.Errorf("the log of the %s of %s has the password", name, h)
		}
		if t.Failed() && log != "" {
			t.Logf("log of the %s of %s:\n%s", name, h, log[max(0, len(log)-5000):])
		}
	}
}

func (h *Host) spawn(log string, args []string) int {
	t := h.c.t
	t.Helper()
	env := append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.Folder, "LANG=C.UTF-8", "GORACE=atexit_sleep_ms=0"}, h.c.Env...)
	testenv.Must(t, json.NewEncoder(h.input).Encode(map[string]any{"Args": args, "Env": env, "Dir": h.Folder, "Log": log, "User": h.c.user}))
	pid := testenv.Receive(t, "a process on "+h.ID, h.started)
	if pid == 0 {
		t.Fatalf("%s cannot start %v", h, args)
	}
	return pid
}

// Start starts the member, without waiting for it. Flags, given as --name=value, replace the usual ones.
func (h *Host) Start(flags ...string) {
	c := h.c
	c.t.Helper()
	usual := []string{
		"--store=" + h.StoreURL(), "--group=" + Group, "--id=" + h.ID, "--data-dir=" + h.DataDir, "--listen=" + h.Address,
		"--password-file=" + c.PasswordFile, "--bin-dir=" + c.BinDir, "--lease=" + c.Lease.String(), "--http=" + h.HTTP,
	}
	if h.Advertised != h.Address {
		usual = append(usual, "--advertise="+h.Advertised)
	}
	flags = slices.Concat(c.Flags, flags)
	usual = slices.DeleteFunc(usual, func(word string) bool {
		name, _, _ := strings.Cut(word, "=")
		return slices.ContainsFunc(flags, func(flag string) bool { return flag == name || strings.HasPrefix(flag, name+"=") })
	})
	h.StartService(slices.Concat([]string{c.Binary, "postgres"}, usual, flags)...)
}

// StoreURL returns the URL by which the host reaches the store.
func (h *Host) StoreURL() string {
	if h.store == nil {
		return h.c.Store.URL()
	}
	return h.c.Store.Via(h.store.Address)
}

// StartService starts another program, given by its path, in the member's place.
func (h *Host) StartService(args ...string) {
	h.c.t.Helper()
	if !h.Exited() {
		h.c.t.Fatalf("the member of %s is still running", h)
	}
	h.boot()
	h.service, h.member = args, h.spawn(h.logPath(), args)
}

// Restart starts the member again as it was last started, after it has exited or been killed, or its host has.
func (h *Host) Restart() {
	h.c.t.Helper()
	h.StartService(h.service...)
}

// Run runs a program on the host, as its user, and returns the output. A bare name is one of PostgreSQL's programs.
func (h *Host) Run(program string, args ...string) string {
	t := h.c.t
	t.Helper()
	if !filepath.IsAbs(program) {
		program = filepath.Join(h.c.BinDir, program)
	}
	log := filepath.Join(t.TempDir(), "output")
	code := h.awaitExit(h.spawn(log, append([]string{program}, args...)))
	output, _ := os.ReadFile(log)
	if code != 0 {
		t.Fatalf("%s %v exited with %d:\n%s", program, args, code, output)
	}
	return string(output)
}

func (h *Host) exit(pid int) (code int, exited bool) {
	h.c.mu.Lock()
	defer h.c.mu.Unlock()
	code, exited = h.exits[pid]
	return code, exited
}

func (h *Host) awaitExit(pid int) (code int) {
	h.c.t.Helper()
	testenv.Wait(h.c.t, fmt.Sprintf("process %d of %s to exit", pid, h), func() (exited bool) {
		code, exited = h.exit(pid)
		return exited
	})
	return code
}

// Exited reports whether the member has ended, or was never started.
func (h *Host) Exited() bool {
	_, exited := h.exit(h.member)
	return exited || h.member == 0
}

// ExitCode waits for the member to end. It is -1 after a signal.
func (h *Host) ExitCode() int {
	h.c.t.Helper()
	return h.awaitExit(h.member)
}

// Stop asks the member to leave, and returns its exit code.
func (h *Host) Stop() int {
	h.c.t.Helper()
	h.Signal(Member, syscall.SIGTERM)
	return h.ExitCode()
}

func (h *Host) logPath() string { return filepath.Join(h.c.folder, h.ID+".log") }

// Log returns the output of all the members that the host has run.
func (h *Host) Log() string {
	data, _ := os.ReadFile(h.logPath())
	return string(data)
}

// ServerLog returns the log files in the data folder and beside it.
func (h *Host) ServerLog() string {
	var log strings.Builder
	for _, pattern := range []string{"*.log", "*/*.log", "data/*/*.log"} {
		paths, _ := filepath.Glob(filepath.Join(h.Folder, pattern))
		for _, path := range paths {
			data, _ := os.ReadFile(path)
			log.Write(data)
		}
	}
	return log.String()
}

// AwaitLog waits for text in the member's output.
func (h *Host) AwaitLog(text string) {
	h.c.t.Helper()
	testenv.Wait(h.c.t, fmt.Sprintf("%q in the log of %s", text, h), func() bool { return strings.Contains(h.Log(), text) })
}
