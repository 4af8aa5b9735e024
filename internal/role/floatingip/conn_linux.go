package floatingip

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role/shell"
	"github.com/baton-ha/baton/internal/supervisor/guard"
	"github.com/baton-ha/baton/internal/supervisor/proc"
)

type requestKind int

const (
	requestPing requestKind = iota
	// requestHold comes with the device's file.
	requestHold
	// requestAnswer comes with a packet socket.
	requestAnswer
	requestAnnounce
)

// request is from the member to the keeper. The reply is replyDone, or the text of an error.
type request struct {
	Kind      requestKind
	Interface string       `json:",omitempty"`
	Addresses []netip.Addr `json:",omitempty"`
}

const (
	replyDone  = "done"
	maxMessage = 256 << 10
)

const (
	errKeeperDied   = baton.PublicError("the process that holds the floating address has died")
	errKeeperSilent = baton.PublicError("the process that holds the floating address does not answer")
)

var errRefused = errors.New("the process that holds the floating address has failed")

// keeperConn is the member's end of a keeper.
type keeperConn struct {
	conn    *net.UnixConn
	replies chan string
	gone    chan struct{}
}

// startKeeper returns a keeper that the kernel is sure to kill with the term. The guard arranges
// that for the step's process group only after the fork, but before it reports the step's end.
func startKeeper(ctx context.Context, runner shell.Runner, term *baton.Term) (*keeperConn, error) {
	// An abstract socket needs no folder, and leaves nothing behind.
	name := "@baton-" + rand.Text()
	listener, err := net.ListenUnix("unixpacket", &net.UnixAddr{Name: name})
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	if err := runner.RunStep(term, guard.Command{Path: proc.Self(), Args: []string{os.Args[0], KeeperArgument, name}}); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = listener.SetDeadline(time.Now()) })()
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return nil, err
		}
		if sameUser(conn) {
			k := &keeperConn{conn: conn, replies: make(chan string, 4), gone: make(chan struct{})}
			go k.read()
			return k, nil
		}
		_ = conn.Close()
	}
}

// sameUser stands in for the permissions that an abstract socket lacks.
func sameUser(conn *net.UnixConn) (same bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			same = err == nil && int(peer.Uid) == os.Geteuid()
		})
	}
	return same
}

func (k *keeperConn) read() {
	defer close(k.gone)
	for buffer := make([]byte, 1024); ; {
		n, err := k.conn.Read(buffer)
		if err != nil {
			return
		}
		select {
		case k.replies <- string(buffer[:n]):
		default: // The member has given up waiting.
		}
	}
}

func (k *keeperConn) call(ctx context.Context, r request, files ...int) error {
	if err := k.send(r, files...); err != nil {
		return err
	}
	return k.await(ctx)
}

// send does not block, as only a request or two are ever unanswered.
func (k *keeperConn) send(r request, files ...int) error {
	message, err := json.Marshal(r)
	if err != nil {
		return err
	}
	var rights []byte
	if len(files) > 0 {
		rights = unix.UnixRights(files...)
	}
	if _, _, err := k.conn.WriteMsgUnix(message, rights, nil); err != nil {
		return fmt.Errorf("%w: %w", errKeeperDied, err)
	}
	return nil
}

func (k *keeperConn) await(ctx context.Context) error {
	select {
	case reply := <-k.replies:
		if reply != replyDone {
			return fmt.Errorf("%w: %s", errRefused, reply)
		}
		return nil
	case <-k.gone:
		return errKeeperDied
	case <-ctx.Done():
		return errKeeperSilent
	}
}
