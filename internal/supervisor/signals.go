//go:build linux || darwin

package supervisor

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/baton-ha/baton/internal/supervisor/guard"
)

// OnReload has HUP call reload, on a standby too. The calls do not overlap. It comes before Run.
func (s *Supervisor) OnReload(reload func()) { s.reload = reload }

// handleSignals returns a context that ends when baton is told to stop. Other
// signals go to the command, if one is running.
func (s *Supervisor) handleSignals(ctx context.Context) context.Context {
	// A closed stderr must not kill the member.
	guard.Survive(syscall.SIGPIPE)
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	nohup := signal.Ignored(syscall.SIGHUP)
	if !nohup || s.reload != nil {
		signal.Notify(signals, syscall.SIGHUP)
	}
	// A reload that waits for a disk must not hold up a TERM.
	reloads := make(chan struct{}, 1)
	go func() {
		for range reloads {
			s.reload()
		}
	}()
	ctx, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		for sig := range signals {
			switch {
			case sig == syscall.SIGINT && ctx.Err() != nil:
				s.tellGuard(guard.Request{Kind: guard.RequestKill})
			case sig == syscall.SIGINT, sig == syscall.SIGTERM, sig == syscall.SIGHUP && !nohup && s.terminal && !hasTerminal():
				stop()
			case sig == syscall.SIGHUP && s.reload != nil:
				select {
				case reloads <- struct{}{}:
				default: // The one that waits will read the same files.
				}
			default:
				s.tellGuard(guard.Request{Kind: guard.RequestSignal, Signal: sig.(syscall.Signal)})
			}
		}
	}()
	return ctx
}

func (s *Supervisor) tellGuard(request guard.Request) {
	if conn := s.guard.Load(); conn != nil && conn.InTerm() {
		conn.Send(request)
	}
}

// hasTerminal turns false when the terminal closes, which tells its HUP from a
// request to reload.
func hasTerminal() bool {
	terminal, err := os.OpenFile("/dev/tty", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	return err == nil && terminal.Close() == nil
}
