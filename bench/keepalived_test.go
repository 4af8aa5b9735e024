//go:build linux && bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

const (
	floatingAddress = "10.0.0.50"
	partitions      = 20
)

// addressMover is a program that keeps an address on one of two hosts. They agree over eth1, and clients use eth0.
type addressMover struct {
	name string
	// cycle is the time between its heartbeats.
	cycle   time.Duration
	crashes int
	command func(t *testing.T, c *cluster.Cluster, host string) *exec.Cmd
	// standingBy is what it logs when it could take over.
	standingBy string
}

func keepalived(name string, version int, interval time.Duration, crashes int) addressMover {
	const config = `vrrp_instance web {
	version %d
	advert_int %g
	state BACKUP
	nopreempt
	interface eth1
	virtual_router_id 50
	virtual_ipaddress {
		%s/24 dev eth0
	}
}
`
	return addressMover{name: name, cycle: interval, crashes: crashes, standingBy: "Entering BACKUP STATE",
		command: func(t *testing.T, _ *cluster.Cluster, _ string) *exec.Cmd {
			file := filepath.Join(t.TempDir(), "keepalived.conf")
			testenv.Must(t, os.WriteFile(file, fmt.Appendf(nil, config, version, interval.Seconds(), floatingAddress), 0o600))
			return exec.Command("keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp", "--use-file", file, "--pid", file+".pid", "--vrrp_pid", file+".vrrp.pid")
		}}
}

// addressPair is two hosts that run a mover.
type addressPair struct {
	addressMover
	t     *testing.T
	c     *cluster.Cluster
	hosts []*testenv.Host
}

func (p addressPair) boot(h *testenv.Host) {
	p.c.Launch(h.Name, h.Enter(p.command(p.t, p.c, h.Name))).AwaitLog(p.standingBy)
}

// atRest waits until one host alone has the address.
func (p addressPair) atRest() (holder, standby *testenv.Host) {
	testenv.Wait(p.t, "one holder", func() bool {
		settle(p.cycle)
		if holder, standby = p.hosts[0], p.hosts[1]; !holder.Has(floatingAddress) {
			holder, standby = standby, holder
		}
		return holder.Has(floatingAddress) && !standby.Has(floatingAddress)
	})
	return holder, standby
}

// crash returns the time from the holder's last answer to its successor's first.
func (p addressPair) crash(client *testenv.Prober) time.Duration {
	holder, standby := p.atRest()
	began := time.Now()
	client.Await(holder)
	// First, so that the host can say nothing as it dies.
	holder.Isolate()
	p.c.KillHost(holder.Name)
	client.Await(standby)
	answers := client.Since(began)
	slices.Reverse(answers)
	last := slices.IndexFunc(answers, func(a testenv.Answer) bool { return a.Host == holder.Name })

	holder.IP("address flush to " + floatingAddress)
	holder.Heal()
	p.boot(holder)
	return answers[last-1].Received.Sub(answers[last].Received)
}

// partition reports whether both hosts answered one probe, from the cut until it had healed.
func (p addressPair) partition(witness *testenv.Prober) bool {
	holder, standby := p.atRest()
	began := time.Now()
	holder.Cut()
	witness.Await(standby)
	time.Sleep(200 * time.Millisecond)
	holder.Heal()
	p.atRest()
	return len(witness.Doubles(began)) > 0
}

func (m addressMover) measure(t *testing.T, lease time.Duration) (outages samples, doubled int) {
	t.Run(m.name, func(t *testing.T) {
		lan := testenv.NewLAN(t)
		lan.StartStore()
		p := addressPair{m, t, cluster.New(t, binary(t), testenv.LANStore, lease), []*testenv.Host{lan.Add("a"), lan.Add("b")}}
		for _, h := range p.hosts {
			p.boot(h)
		}
		client := lan.Add("client").Probe(time.Millisecond, floatingAddress)
		for range m.crashes {
			outages = append(outages, p.crash(client))
		}
		witness := lan.Add("witness").ProbeAll(time.Millisecond, floatingAddress)
		for range partitions {
			if p.partition(witness) {
				doubled++
			}
		}
	})
	if t.Failed() || len(outages) == 0 {
		t.SkipNow()
	}
	report("Address after a host's crash, "+m.name, outages)
	report("Partitions with two holders, "+m.name, fmt.Sprintf("%d of %d", doubled, partitions))
	return outages, doubled
}

func TestKeepalived(t *testing.T) {
	const lease = 500 * time.Millisecond
	ours, doubled := addressMover{name: "baton", cycle: lease, crashes: 20, standingBy: "msg=healthy",
		command: func(_ *testing.T, c *cluster.Cluster, host string) *exec.Cmd {
			return c.MemberCommand(host, []string{"sleep", "infinity"}, "--floating-ip="+floatingAddress+"/24")
		}}.measure(t, lease)
	byDefault, _ := keepalived("keepalived by default", 2, time.Second, 15).measure(t, lease)
	fastest, _ := keepalived("keepalived at its fastest", 3, 10*time.Millisecond, 20).measure(t, lease)

	speedUp := float64(byDefault.median()) / float64(ours.median())
	judge("Address after a host's crash, lease 500 ms: 5 times as fast as keepalived's default", speedUp >= 5, "%.1f times", speedUp)
	report("keepalived at its fastest", fmt.Sprintf("%.1f times as fast as baton", float64(ours.median())/float64(fastest.median())))
	judge("No moment with two holders", doubled == 0, "%d of %d partitions", doubled, partitions)
	if doubled > 0 {
		t.Error("two members answered for the address at once")
	}
}
