//go:build linux || darwin

package guard

import (
	"errors"
	"net"
	"os"
	"syscall"
)

// socket joins a member and its guard. It carries open files beside the bytes, so
// that a job's output goes straight to the member, and cannot keep the guard busy.
type socket struct {
	*net.UnixConn
	// attached goes with the next Write.
	attached *os.File
	// received have come with Reads, oldest first. One that did not fit into this process is nil.
	received []*os.File
}

// newSocket closes the descriptor, and keeps a copy that no child inherits.
func newSocket(descriptor int) (*socket, error) {
	file := os.NewFile(uintptr(descriptor), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	local, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(errNotByHand, conn.Close())
	}
	return &socket{UnixConn: local}, nil
}

// Write closes the attached file.
func (s *socket) Write(data []byte) (int, error) {
	file := s.attached
	if file == nil {
		return s.UnixConn.Write(data)
	}
	s.attached = nil
	defer file.Close()
	// Fd also makes the file blocking, as a job expects.
	sent, _, err := s.WriteMsgUnix(data, syscall.UnixRights(int(file.Fd())), nil)
	if err != nil || sent == len(data) {
		return sent, err
	}
	rest, err := s.UnixConn.Write(data[sent:])
	return sent + rest, err
}

func (s *socket) Read(data []byte) (int, error) {
	control := make([]byte, syscall.CmsgSpace(4))
	n, length, flags, _, err := s.ReadMsgUnix(data, control)
	if err != nil {
		return 0, err
	}
	if flags&syscall.MSG_CTRUNC != 0 {
		s.received = append(s.received, nil)
	}
	messages, err := syscall.ParseSocketControlMessage(control[:length])
	for _, message := range messages {
		descriptors, _ := syscall.ParseUnixRights(&message) // The member sends nothing else.
		for _, descriptor := range descriptors {
			s.received = append(s.received, os.NewFile(uintptr(descriptor), "output"))
		}
	}
	return n, err
}

// takeFile returns the oldest file that has come.
func (s *socket) takeFile() (file *os.File) {
	if len(s.received) > 0 {
		file, s.received = s.received[0], s.received[1:]
	}
	return file
}
