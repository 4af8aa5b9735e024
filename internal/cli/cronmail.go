//go:build linux || darwin

package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime"
	"os"
	"os/exec"
	"os/user"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/supervisor"
	"github.com/baton-ha/baton/internal/supervisor/proc"
)

const (
	// maxMailBody is well within what mail servers take, and maxUnsent bounds all that waits for sendmail.
	maxMailBody, maxUnsent = 4 << 20, 64 << 20
	maxSendmails           = 4
	// mailFlush is how long a member that has left its group waits for sendmail.
	mailFlush = 5 * time.Second
)

// mailBody keeps the end of a run's output.
type mailBody struct {
	text  []byte
	total int64
}

func (b *mailBody) Write(more []byte) (int, error) {
	b.text, b.total = append(b.text, more...), b.total+int64(len(more))
	b.text = b.text[max(len(b.text)-maxMailBody, 0):]
	return len(more), nil
}

// composeMail follows cron's form, which people's filters know. Cron's subject has the
// command, which may hold secrets, so this one has the job's name.
func composeMail(job cronCommandJob, run cron.Run, outcome string, body *mailBody) []byte {
	account := job.User
	if account == "" {
		self, _ := user.Current()
		account = cmp.Or(self, &user.User{Username: "baton"}).Username
	}
	host, _ := os.Hostname()
	subject := fmt.Sprintf("Cron <%s@%s> %s", account, host, cmp.Or(job.Label, job.Name))
	if outcome != "" {
		subject += ": " + outcome
	}
	var message bytes.Buffer
	for _, header := range [][2]string{
		{"From", printable(cmp.Or(job.Mail.From, account)) + " (Cron Daemon)"},
		{"To", strings.Join(job.Mail.To, ",\n ")},
		{"Subject", mime.QEncoding.Encode("UTF-8", subject)},
		{"Date", time.Now().Format(time.RFC1123Z)},
		{"MIME-Version", "1.0"},
		{"Content-Type", printable(cmp.Or(job.Env["CONTENT_TYPE"], "text/plain; charset=UTF-8"))},
		{"Content-Transfer-Encoding", printable(cmp.Or(job.Env["CONTENT_TRANSFER_ENCODING"], "8bit"))},
		{"Auto-Submitted", "auto-generated"},
		{"X-Baton-Job", run.Job},
		{"X-Baton-Scheduled-Time", run.Scheduled.Format(time.RFC3339)},
	} {
		fmt.Fprintf(&message, "%s: %s\n", header[0], header[1])
	}
	message.WriteByte('\n')
	if cut := body.total - int64(len(body.text)); cut > 0 {
		fmt.Fprintf(&message, "[The first %d bytes are left out. They are in baton's log.]\n", cut)
	}
	return append(message.Bytes(), body.text...)
}

// findSendmail also looks where a service's PATH may not.
func findSendmail() (string, error) {
	for _, name := range []string{"sendmail", "/usr/sbin/sendmail", "/usr/lib/sendmail"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("there is no sendmail on this host; install one, such as postfix or msmtp-mta, or remove MAILTO")
}

// mailer sends in the background, so that a slow mail server is no part of a run's time.
// sendmail is the member's child and not the guard's: it need not end with the term.
type mailer struct {
	supervisor *supervisor.Supervisor
	env        []string
	timeout    time.Duration

	slots   chan struct{}
	unsent  atomic.Int64
	sending sync.WaitGroup
}

func newMailer(sup *supervisor.Supervisor, config supervisor.Config) *mailer {
	return &mailer{supervisor: sup, env: config.Env, timeout: config.Hooks.Timeout, slots: make(chan struct{}, maxSendmails)}
}

func (m *mailer) send(log *slog.Logger, from string, message []byte) {
	size := int64(len(message))
	if m.unsent.Add(size) > maxUnsent {
		m.unsent.Add(-size)
		log.Warn("cannot mail a job's output", "error", "too much mail is waiting; check why sendmail is slow")
		return
	}
	m.sending.Go(func() {
		defer m.unsent.Add(-size)
		m.slots <- struct{}{}
		defer func() { <-m.slots }()
		if err := m.runSendmail(from, message); err != nil {
			log.Warn("cannot mail a job's output", "error", err)
		}
	})
}

func (m *mailer) runSendmail(from string, message []byte) error {
	path, err := findSendmail()
	if err != nil {
		return err
	}
	// With -i a line of one dot does not end the message, and with -t the header names the recipients.
	args := []string{"sendmail", "-i", "-t"}
	if from != "" {
		args = append(args, "-f", from)
	}
	stdin, feed, err := os.Pipe()
	if err != nil {
		return err
	}
	defer feed.Close()
	defer stdin.Close()
	said, stderr, err := os.Pipe()
	if err != nil {
		return err
	}
	defer said.Close()
	child, err := m.supervisor.StartChild(proc.Spec{Path: path, Args: args, Env: m.env, Files: []*os.File{stdin, stderr, stderr}})
	if _ = stderr.Close(); err != nil {
		return err
	}
	go func() {
		_, _ = feed.Write(message) // The exit code tells whether it was taken.
		_ = feed.Close()
	}()
	complaint := make(chan []byte, 1)
	go func() {
		start, _ := io.ReadAll(io.LimitReader(said, 1<<10))
		complaint <- bytes.TrimSpace(start)
		_, _ = io.Copy(io.Discard, said)
	}()
	select {
	case <-child.Exited:
	case <-time.After(m.timeout):
		child.SignalGroup(syscall.SIGKILL)
		return fmt.Errorf("%s was killed after %v; raise --hook-timeout if it needs more", path, m.timeout)
	}
	if child.Code == 0 {
		return nil
	}
	// A process that sendmail has left may hold the pipe.
	_ = said.SetReadDeadline(time.Now().Add(time.Second))
	return fmt.Errorf("%s exited with code %d: %s", path, child.Code, <-complaint)
}

// flush waits a while for the mail of the last runs.
func (m *mailer) flush(log *slog.Logger) {
	sent := make(chan struct{})
	go func() {
		m.sending.Wait()
		close(sent)
	}()
	select {
	case <-sent:
	case <-time.After(mailFlush):
		log.Warn("leaving before sendmail has taken all mail", "waited", mailFlush)
	}
}
