package zk

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const configPath = "/zookeeper/config"

// Ensemble is what /zookeeper/config says. A standalone server has no peers.
type Ensemble struct {
	// Peers are in order of ID.
	Peers []Peer
	// Groups is empty unless the quorum is hierarchical.
	Groups [][]int64
}

// Peer is one server of an ensemble.
type Peer struct {
	ID       int64
	Host     string
	Observer bool
	Weight   int64
	// Client and Secure are host:port, or empty where the node does not say.
	Client, Secure string
}

// Ensemble reads the ensemble's configuration, which no chroot hides.
func (conn *Conn) Ensemble(ctx context.Context, w *Watcher) (Ensemble, error) {
	node, err := conn.get(ctx, configPath, w)
	if err != nil {
		return Ensemble{}, err
	}
	return parseEnsemble(string(node.Data))
}

func parseEnsemble(text string) (Ensemble, error) {
	var ensemble Ensemble
	peers, weights := make(map[int64]Peer), make(map[int64]int64)
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.Join(strings.Fields(line), ""), "=")
		kind, number, _ := strings.Cut(key, ".")
		if kind != "server" && kind != "group" && kind != "weight" {
			continue
		}
		id, err := strconv.ParseInt(number, 10, 64)
		switch {
		case err != nil:
		case kind == "server":
			peers[id], err = parsePeer(id, value)
		case kind == "weight":
			weights[id], err = strconv.ParseInt(value, 10, 64)
		default:
			var group []int64
			for member := range strings.SplitSeq(value, ":") {
				if err == nil {
					id, err = strconv.ParseInt(member, 10, 64)
					group = append(group, id)
				}
			}
			ensemble.Groups = append(ensemble.Groups, group)
		}
		if err != nil {
			return Ensemble{}, fmt.Errorf("%s has a line that baton cannot read: %q", configPath, strings.TrimSpace(line))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(peers)) {
		peer := peers[id]
		if weight, given := weights[id]; given {
			peer.Weight = weight
		}
		ensemble.Peers = append(ensemble.Peers, peer)
	}
	return ensemble, nil
}

// parsePeer reads HOST:PORT:PORT[|more][:ROLE][;[HOST:]PORT[;[HOST:]PORT]].
func parsePeer(id int64, text string) (Peer, error) {
	parts := append(strings.Split(text, ";"), "", "")
	peer := Peer{ID: id, Weight: 1, Observer: strings.Contains(strings.ToLower(parts[0])+"|", ":observer|")}
	if bracketed, ok := strings.CutPrefix(parts[0], "["); ok {
		peer.Host, _, _ = strings.Cut(bracketed, "]")
	} else {
		peer.Host, _, _ = strings.Cut(parts[0], ":")
	}
	var clientErr, secureErr error
	peer.Client, clientErr = peer.reachableAt(parts[1])
	peer.Secure, secureErr = peer.reachableAt(parts[2])
	return peer, cmp.Or(clientErr, secureErr)
}

// reachableAt turns the address that a server listens on into one to dial.
func (p Peer) reachableAt(listens string) (string, error) {
	if listens == "" {
		return "", nil
	}
	if !strings.Contains(listens, ":") {
		listens = ":" + listens
	}
	host, port, err := net.SplitHostPort(listens)
	if err != nil {
		return "", err
	}
	if isWildcard(host) {
		host = p.Host
	}
	// In containers, a server often names even itself by the wildcard.
	if isWildcard(host) {
		return "", nil
	}
	return form.Server(net.JoinHostPort(host, port))
}

func isWildcard(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "" || address.IsUnspecified()
}

// clientAddresses returns nothing unless every peer has one.
func (e Ensemble) clientAddresses(secure bool) []string {
	var addresses []string
	for _, peer := range e.Peers {
		address := peer.Client
		if secure {
			address = peer.Secure
		}
		if address == "" {
			return nil
		}
		addresses = append(addresses, address)
	}
	return addresses
}

// Voters returns the peers that count towards the quorum.
func (e Ensemble) Voters() []Peer {
	return slices.DeleteFunc(slices.Clone(e.Peers), func(p Peer) bool { return p.Observer })
}

// MayFail returns how many voters can be down, whichever they are. A quorum is
// most of the weight in most of the groups; a majority is the case of one group.
func (e Ensemble) MayFail() int {
	var toBreak []int
	for _, weights := range e.weightsByGroup() {
		var total, lost int64
		for _, weight := range weights {
			total += weight
		}
		slices.Sort(weights)
		failures := 0
		for ; 2*lost < total; failures++ {
			lost += weights[len(weights)-1-failures]
		}
		// A group without weight does not count at all.
		if total > 0 {
			toBreak = append(toBreak, failures)
		}
	}
	slices.Sort(toBreak)
	fatal := 0
	for _, failures := range toBreak[:(len(toBreak)+1)/2] {
		fatal += failures
	}
	return max(fatal-1, 0)
}

func (e Ensemble) weightsByGroup() [][]int64 {
	weights := make([][]int64, max(len(e.Groups), 1))
	for _, voter := range e.Voters() {
		if len(e.Groups) == 0 {
			weights[0] = append(weights[0], 1)
		} else if i := slices.IndexFunc(e.Groups, func(g []int64) bool { return slices.Contains(g, voter.ID) }); i >= 0 {
			weights[i] = append(weights[i], voter.Weight)
		}
	}
	return weights
}
