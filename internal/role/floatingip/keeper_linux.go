package floatingip

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/baton-ha/baton/internal/supervisor/proc"
)

var errNotByHand = errors.New("this part is started by baton itself, not by hand")

// Main is the step's main function if it is given the member's socket, and otherwise the keeper's.
func Main(args []string) error {
	if len(args) > 0 {
		return launch(args[0])
	}
	if kind, err := unix.GetsockoptInt(unix.Stdin, unix.SOL_SOCKET, unix.SO_TYPE); err != nil || kind != unix.SOCK_SEQPACKET {
		return errNotByHand
	}
	proc.SetName("baton-address")
	return new(keeper).serve()
}

// launch leaves a keeper behind, with the member on its stdin. It stays in this
// process group, because the guard would take a moment to find a new one.
func launch(name string) error {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err := unix.Connect(socket, &unix.SockaddrUnix{Name: name}); err != nil {
		return fmt.Errorf("reach the member: %w", err)
	}
	_, err = syscall.ForkExec(proc.Self(), []string{os.Args[0], KeeperArgument}, &syscall.ProcAttr{Files: []uintptr{uintptr(socket), 1, 2}})
	return err
}

// keeper holds the device, and speaks for its addresses. It needs no privilege.
type keeper struct {
	// device is zero until there is one.
	device     int
	responders []*responder
}

// serve returns when the member has gone.
func (k *keeper) serve() error {
	for message, control := make([]byte, maxMessage), make([]byte, unix.CmsgSpace(4)); ; {
		n, controlSize, _, _, err := unix.Recvmsg(unix.Stdin, message, control, 0)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case errors.Is(err, unix.ECONNRESET), err == nil && n == 0:
			return nil
		case err != nil:
			return err
		}
		reply := replyDone
		if err := k.perform(message[:n], control[:controlSize]); err != nil {
			reply = err.Error()
		}
		_ = unix.Send(unix.Stdin, []byte(reply), unix.MSG_NOSIGNAL) // A member that is gone shows at the next read.
	}
}

func (k *keeper) perform(message, control []byte) (err error) {
	var r request
	if err := json.Unmarshal(message, &r); err != nil {
		return err
	}
	var file int
	if r.Kind == requestHold || r.Kind == requestAnswer {
		if file, err = fileIn(control); err != nil {
			return err
		}
	}
	switch r.Kind {
	case requestHold:
		if k.device != 0 {
			_ = unix.Close(k.device)
		}
		k.device = file
	case requestAnswer:
		responder := &responder{socket: file, name: r.Interface, addresses: r.Addresses}
		k.responders = append(k.responders, responder)
		return responder.start()
	case requestAnnounce:
		for _, responder := range k.responders {
			err = errors.Join(err, responder.announce())
		}
	case requestPing:
	}
	return err
}

func fileIn(control []byte) (int, error) {
	if messages, _ := unix.ParseSocketControlMessage(control); len(messages) == 1 {
		if files, _ := unix.ParseUnixRights(&messages[0]); len(files) == 1 {
			return files[0], nil
		}
	}
	return 0, errors.New("a file from the member did not arrive")
}
