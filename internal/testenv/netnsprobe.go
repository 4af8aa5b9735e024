//go:build linux

package testenv

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const probePort = 7000

// answerProbes is a part of the test, so it answers for as long as the host's kernel has the address.
func answerProbes(conn *net.UDPConn, name string) {
	for buffer := make([]byte, 100); ; {
		n, from, err := conn.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		_, _ = conn.WriteToUDPAddrPort(fmt.Appendf(nil, "%s %s", buffer[:n], name), from)
	}
}

// Answer is one host's to a probe.
type Answer struct {
	Host, Address string
	// Round numbers the probes to one address.
	Round          int
	Sent, Received time.Time
}

// Prober sends a datagram to some addresses at intervals, and notes who answers.
type Prober struct {
	client    *Host
	addresses []string

	mu      sync.Mutex
	sent    []time.Time
	answers []Answer
}

// Probe starts a prober that finds the addresses as any client does.
func (h *Host) Probe(interval time.Duration, addresses ...string) *Prober {
	p, conn := &Prober{client: h, addresses: addresses}, h.listenUDP(0)
	go p.receive(conn)
	go func() {
		for round := 0; h.t.Context().Err() == nil; round++ {
			p.mu.Lock()
			p.sent = append(p.sent, time.Now())
			p.mu.Unlock()
			for _, address := range addresses {
				_, _ = conn.WriteToUDPAddrPort(fmt.Append(nil, round, " ", address), netip.AddrPortFrom(netip.MustParseAddr(address), probePort))
			}
			time.Sleep(interval)
		}
	}()
	return p
}

// ProbeAll starts a prober whose every datagram reaches all hosts, so that it sees each that has an address.
func (h *Host) ProbeAll(interval time.Duration, addresses ...string) *Prober {
	for _, address := range addresses {
		h.IP("neighbour add " + address + " lladdr ff:ff:ff:ff:ff:ff dev eth0 nud permanent")
	}
	return h.Probe(interval, addresses...)
}

func (p *Prober) receive(conn *net.UDPConn) {
	for buffer := make([]byte, 100); ; {
		n, err := conn.Read(buffer)
		if err != nil {
			return
		}
		var a Answer
		if _, err := fmt.Sscan(string(buffer[:n]), &a.Round, &a.Address, &a.Host); err != nil {
			panic(err)
		}
		p.mu.Lock()
		a.Sent, a.Received = p.sent[a.Round], time.Now()
		p.answers = append(p.answers, a)
		p.mu.Unlock()
	}
}

// Since returns the answers to the probes that were sent after a time, in order of arrival.
func (p *Prober) Since(since time.Time) (answers []Answer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	first, _ := slices.BinarySearchFunc(p.answers, since, func(a Answer, t time.Time) int { return a.Received.Compare(t) })
	for _, a := range p.answers[first:] {
		if a.Sent.After(since) {
			answers = append(answers, a)
		}
	}
	return answers
}

// Await waits until a host has answered a new probe at every address.
func (p *Prober) Await(host *Host) {
	p.client.t.Helper()
	since := time.Now()
	for _, address := range p.addresses {
		Wait(p.client.t, host.Name+" to answer at "+address, func() bool {
			return slices.ContainsFunc(p.Since(since), func(a Answer) bool { return a.Host == host.Name && a.Address == address })
		})
	}
}

// Doubles returns the second answers to single probes that were sent after a time.
func (p *Prober) Doubles(since time.Time) (doubles []Answer) {
	first := make(map[Answer]string)
	for _, a := range p.Since(since) {
		probe := Answer{Address: a.Address, Round: a.Round}
		if host, answered := first[probe]; !answered {
			first[probe] = a.Host
		} else if host != a.Host {
			doubles = append(doubles, a)
		}
	}
	return doubles
}
