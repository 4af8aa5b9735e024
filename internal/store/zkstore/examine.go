package zkstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/zk"
)

const connectTimeout = 3 * time.Second

// Examine implements store.Driver.
func (s *Store) Examine(ctx context.Context, lease time.Duration) (d store.Diagnosis) {
	s.client.Serve(lease)
	connectCtx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := s.client.Conn(connectCtx)
	var ensemble *zk.Ensemble
	if d.Failure = err; err == nil {
		d.Session = conn.Timeout
		if conn.Timeout < lease {
			d.Warn("the session timeout of %v is shorter than the lease, so a shorter outage can end a term; raise the server's maxSessionTimeout", conn.Timeout)
		}
		var found zk.Ensemble
		if found, err = conn.Ensemble(ctx, nil); err == nil {
			ensemble = &found
		}
		s.examineWrites(ctx, conn, &d)
	}
	if ensemble == nil {
		d.Miss("the ensemble's size and quorum, because its configuration could not be read: %v", err)
	}
	sightings := s.client.Probe(ctx)
	if conn != nil && len(sightings) > 1 {
		if err := s.client.MarkStrangers(ctx, conn, root, sightings); err != nil {
			d.Miss("whether all servers are of one ensemble: %v", err)
		}
	}
	describeServers(&d, sightings, ensemble)
	demanding := slices.IndexFunc(sightings, func(s zk.Sighting) bool { return s.Demand.Required && s.DemandErr == nil })
	if demanding >= 0 && errors.Is(d.Failure, zk.ErrAuthRequired) {
		d.Failure = fmt.Errorf("%w, because %s %s", zk.ErrDenied, sightings[demanding].Server, sightings[demanding].Demand)
	}
	if i := slices.IndexFunc(sightings, func(s zk.Sighting) bool { return s.Stranger }); i >= 0 && d.Failure == nil {
		d.Failure = fmt.Errorf("%s and %s are not of one ensemble, so members that reach different ones would both be active; list the servers of one", conn.Server, sightings[i].Address)
	}
	return d
}

func (s *Store) examineWrites(ctx context.Context, conn *zk.Conn, d *store.Diagnosis) {
	if d.TimeWrites(ctx, func() error { return conn.Touch(ctx) }); d.Failure != nil {
		return
	}
	// Touch has met none of baton's ACLs.
	groups, err := conn.Children(ctx, root, nil)
	if errors.Is(err, zk.ErrNoNode) {
		d.Miss("whether members may write, because %s does not exist yet", conn.Abs(root))
		return
	}
	if d.Failure = err; err != nil {
		return
	}
	const sample = 20
	usable := false
	for _, group := range groups[:min(len(groups), sample)] {
		if _, err := conn.Children(ctx, root+"/"+group, nil); errors.Is(err, zk.ErrDenied) {
			d.Warn("this client could not join the group %s: %v", group, err)
		} else {
			usable = true
		}
	}
	probe := root + "/.doctor"
	_, err = conn.Commit(ctx, zk.Create(probe, nil, zk.Ephemeral), zk.Delete(probe, zk.AnyVersion))
	if usable && errors.Is(err, zk.ErrDenied) {
		d.Warn("this client could not make a new group: %v", err)
	} else {
		d.Failure = err
	}
}

// onOtherFamily reports whether a name's server listens only on its IPv4 address, or only its IPv6 one.
func onOtherFamily(down zk.Sighting, all []zk.Sighting) bool {
	answered := make(map[bool]bool)
	for _, seen := range all {
		if seen.Server == down.Server && seen.Err == nil {
			answered[strings.HasPrefix(seen.Address, "[") == strings.HasPrefix(down.Address, "[")] = true
		}
	}
	return answered[false] && !answered[true]
}

func describeServers(d *store.Diagnosis, sightings []zk.Sighting, ensemble *zk.Ensemble) {
	var peers []zk.Peer
	if ensemble != nil {
		peers = ensemble.Peers
	}
	listed, up := make(map[int64]bool), make(map[int64]bool)
	var unanswered []string
	for _, seen := range sightings {
		i := slices.IndexFunc(peers, func(p zk.Peer) bool {
			if seen.Err == nil {
				return byte(p.ID) == seen.ID && !seen.Stranger
			}
			return p.Client == seen.Server || p.Client == seen.Address
		})
		server := store.Server{Address: seen.Server, Role: seen.Mode}
		if seen.Address != seen.Server {
			server.Address += " (" + seen.Address + ")"
		}
		switch {
		case seen.ReadOnly:
			server.Role = "read-only"
			d.Warn("%s has lost its quorum and serves reads only; members cannot use it", server.Address)
		case seen.Err != nil && seen.Mode != "":
			server.Note = seen.Err.Error()
			d.Warn("%s gives no session; it may be cut off from its quorum", server.Address)
		case seen.Err != nil:
			server.Role, server.Note = "down", seen.Err.Error()
			if !onOtherFamily(seen, sightings) {
				d.Warn("%s is not serving", server.Address)
			}
		case seen.Mode != "":
		case i >= 0 && peers[i].Observer:
			server.Role = "observer"
		case ensemble != nil && len(peers) == 0:
			server.Role = "standalone"
		case i >= 0:
			server.Role, unanswered = "voter", append(unanswered, server.Address)
		default:
			server.Role, unanswered = "unknown", append(unanswered, server.Address)
		}
		if i >= 0 {
			id := peers[i].ID
			server.ID, listed[id], up[id] = strconv.FormatInt(id, 10), true, up[id] || seen.Err == nil && !seen.ReadOnly
		}
		if seen.DemandErr != nil {
			d.Miss("which authentication %s demands: %v", server.Address, seen.DemandErr)
		} else if seen.Err == nil {
			server.Note = seen.Demand.String()
		}
		if seen.Stranger {
			server.Note = "of another ensemble"
		}
		d.Servers = append(d.Servers, server)
	}
	if len(unanswered) > 0 {
		d.Miss("who leads, because the four-letter word srvr got no answer from %s", strings.Join(unanswered, ", "))
	}
	for _, peer := range peers {
		if !listed[peer.ID] {
			d.Servers = append(d.Servers, store.Server{Address: peer.Host, ID: strconv.FormatInt(peer.ID, 10), Role: "not probed"})
			d.Miss("the state of server %d, because no address in the store's URL answered as it", peer.ID)
		}
	}
	if ensemble != nil {
		describeQuorum(d, *ensemble, up)
	}
}

func describeQuorum(d *store.Diagnosis, ensemble zk.Ensemble, up map[int64]bool) {
	voters := ensemble.Voters()
	d.Quorum = &store.Quorum{Rule: "majority", Voters: len(voters), MayFail: ensemble.MayFail()}
	for _, voter := range voters {
		if up[voter.ID] {
			d.Quorum.SeenUp++
		}
	}
	switch {
	case len(voters) == 0:
		d.Quorum = &store.Quorum{Rule: "standalone", Voters: 1, SeenUp: 1}
	case len(ensemble.Groups) > 0:
		d.Quorum.Rule = fmt.Sprintf("most of the weight in most of %d groups", len(ensemble.Groups))
	case len(voters)%2 == 0:
		d.Warn("an even size of %d voters survives no more failures than %d; add one, or make one an observer", len(voters), len(voters)-1)
	}
	if d.Quorum.MayFail == 0 {
		d.Warn("one server's failure can leave every group without an active member; run three or five voters")
	}
}
