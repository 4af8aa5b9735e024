package session

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"regexp"
	"slices"
	"sync"
	"time"
)

const (
	probeTimeout   = 1500 * time.Millisecond
	opCloseSession = -11
)

// Sighting is what one address said of itself.
type Sighting struct {
	// Server is as it was named, and Address as it was resolved.
	Server, Address string
	// Err is why it gave no session.
	Err error
	// ID is the lowest byte of the server's ID.
	ID       byte
	ReadOnly bool
	// Mode is from the four-letter word srvr, and empty if that got no answer.
	Mode string
}

// Probe asks every address of every server, each on a connection of its own.
func (c *Client) Probe(ctx context.Context, servers []string) []Sighting {
	sightings := make([][]Sighting, len(servers))
	var probes sync.WaitGroup
	for i, server := range servers {
		probes.Go(func() {
			lookupCtx, cancel := context.WithTimeout(ctx, probeTimeout)
			defer cancel()
			host, port, _ := net.SplitHostPort(server)
			addresses, err := c.config.Lookup(lookupCtx, host)
			if err != nil {
				sightings[i] = []Sighting{{Server: server, Address: server, Err: err}}
				return
			}
			sightings[i] = make([]Sighting, len(addresses))
			for j, address := range slices.Sorted(slices.Values(addresses)) {
				probes.Go(func() { sightings[i][j] = c.probe(ctx, stop{server, net.JoinHostPort(address, port)}) })
			}
		})
	}
	probes.Wait()
	return slices.Concat(sightings...)
}

var modeLine = regexp.MustCompile(`(?m)^Mode: ([a-z-]+)`)

func (c *Client) probe(ctx context.Context, to stop) Sighting {
	sighting := Sighting{Server: to.server, Address: to.address}
	converse := func(talk func(net.Conn) error) error {
		conn, err := c.servers.dial(ctx, to, probeTimeout)
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(probeTimeout)) // It fails only on a closed connection.
		return talk(conn)
	}
	sighting.Err = converse(sighting.shakeHands)
	_ = converse(func(conn net.Conn) error { // Without an answer the mode stays unknown.
		_, err := io.WriteString(conn, "srvr")
		answer, _ := io.ReadAll(io.LimitReader(conn, 4096))
		if match := modeLine.FindSubmatch(answer); match != nil {
			sighting.Mode = string(match[1])
		}
		return err
	})
	// Unless it has local sessions, a read-only server ignores the handshake.
	if sighting.Mode == "read-only" {
		sighting.ReadOnly = true
	}
	return sighting
}

// shakeHands opens and closes a session by hand, because the library cannot say
// that it accepts a read-only server. A session's ID starts with its server's.
func (s *Sighting) shakeHands(conn net.Conn) error {
	request := struct {
		Length, Protocol int32
		LastZxid         int64
		Timeout          int32
		Session          int64
		PasswordLength   int32
		Password         [16]byte
		ReadOnly         bool
	}{Length: 45, Timeout: int32(minSessionTimeout.Milliseconds()), PasswordLength: 16, ReadOnly: true}
	var reply struct {
		Length, Protocol, Timeout int32
		Session                   uint64
		PasswordLength            int32
		Password                  [16]byte
		ReadOnly                  bool
	}
	if err := binary.Write(conn, binary.BigEndian, request); err != nil {
		return err
	}
	data := make([]byte, binary.Size(reply))
	n, err := io.ReadFull(conn, data)
	switch timeout, _ := errors.AsType[net.Error](err); {
	case n >= 4 && !bytes.HasPrefix(data, []byte{0, 0, 0}):
		return errNotZooKeeper
	case timeout != nil && timeout.Timeout():
		return errSilent
	case errors.Is(err, io.EOF):
		return errHungUp
	case err != nil:
		return err
	}
	if _, err := binary.Decode(data, binary.BigEndian, &reply); err != nil {
		return err
	}
	s.ID, s.ReadOnly = byte(reply.Session>>56), reply.ReadOnly
	// If this is lost, the session expires by itself.
	_ = binary.Write(conn, binary.BigEndian, [3]int32{8, 1, opCloseSession})
	return nil
}
