package zk

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"path"
	"regexp"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/internal/zk/proto"
)

const probeTimeout = 1500 * time.Millisecond

// Sighting is what one address said of itself.
type Sighting struct {
	// Server is as it was named, and Address as it was resolved.
	Server, Address string
	// Err is why it gave no session.
	Err error
	// ID is the lowest byte of the server's ID.
	ID       byte
	ReadOnly bool
	// Stranger is set by MarkStrangers.
	Stranger bool
	// Mode is from the four-letter word srvr, and empty if that got no answer.
	Mode string
	// Demand is not to be trusted if there is a DemandErr.
	Demand    Demand
	DemandErr error
}

// Probe asks every address of every server, each on a connection of its own.
func (c *Client) Probe(ctx context.Context) []Sighting {
	servers := slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.config.Servers, c.Servers()))))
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
				probes.Go(func() { sightings[i][j] = c.probe(ctx, endpoint{server, net.JoinHostPort(address, port)}) })
			}
		})
	}
	probes.Wait()
	return slices.Concat(sightings...)
}

// MarkStrangers finds the servers that are not of conn's ensemble, because they
// cannot see a node made through it. The node is ephemeral, and is put in folder
// or the nearest parent that exists.
func (c *Client) MarkStrangers(ctx context.Context, conn *Conn, folder string, sightings []Sighting) error {
	var witness string
	err := ErrNoNode
	for folder = conn.Abs(folder); errors.Is(err, ErrNoNode); folder = path.Dir(folder) {
		witness = path.Join(folder, ".baton-doctor-"+rand.Text())
		err = conn.createAt(ctx, witness, Ephemeral)
	}
	if err != nil {
		return err
	}
	var checks errgroup.Group
	for i, seen := range sightings {
		if seen.Err != nil || seen.ReadOnly {
			continue
		}
		checks.Go(func() error {
			config := c.config
			host, _, _ := net.SplitHostPort(seen.Address)
			config.Servers, config.FollowConfig, config.ReadOnly = []string{seen.Server}, false, false
			config.Lookup = func(context.Context, string) ([]string, error) { return []string{host}, nil }
			other := New(config)
			defer other.Close()
			ctx, cancel := context.WithTimeout(ctx, 2*probeTimeout)
			defer cancel()
			// A new connection has synced with its leader.
			there, err := other.Conn(ctx)
			if err == nil {
				_, err = there.get(ctx, witness, nil)
			}
			if sightings[i].Stranger = errors.Is(err, ErrNoNode); sightings[i].Stranger {
				return nil
			}
			return err
		})
	}
	return checks.Wait()
}

var modeLine = regexp.MustCompile(`(?m)^Mode: ([a-z-]+)`)

func (c *Client) probe(ctx context.Context, to endpoint) Sighting {
	sighting := Sighting{Server: to.server, Address: to.address}
	sighting.Err = c.converse(ctx, to, sighting.shakeHands)
	_ = c.converse(ctx, to, func(conn net.Conn) error { // Without an answer the mode stays unknown.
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
	if sighting.Err == nil && !sighting.ReadOnly {
		sighting.Demand, sighting.DemandErr = c.findDemand(ctx, to)
	}
	return sighting
}

func (c *Client) converse(ctx context.Context, to endpoint, talk func(net.Conn) error) error {
	conn, err := c.servers.dial(ctx, to, probeTimeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(probeTimeout)) // It fails only on a closed connection.
	return talk(conn)
}

// shakeHands opens and closes a session. A session's ID starts with its server's.
func (s *Sighting) shakeHands(conn net.Conn) error {
	granted, err := proto.Connect(conn, proto.Session{Timeout: minSessionTimeout, ReadOnly: true}, 0)
	if err != nil {
		return explainHangUp(err)
	}
	s.ID, s.ReadOnly = byte(granted.ID>>56), granted.ReadOnly
	// If this is lost, the session expires by itself.
	_, _ = conn.Write(proto.Request{Op: proto.OpCloseSession}.AppendFrame(nil, 1))
	return nil
}
