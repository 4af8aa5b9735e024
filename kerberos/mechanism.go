package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/zk/sasl"
)

const (
	// A failed request is repeated after minPause at first, and less often later, unless a connection needs it.
	minPause, maxPause = time.Second, time.Minute
	// patience is for a request that has failed before. Another server may have its ticket ready.
	patience = 50 * time.Millisecond
)

// mechanism keeps a ticket for every server, so that a reconnect needs no KDC.
type mechanism struct {
	config  sasl.Config
	life    context.Context
	end     context.CancelFunc
	start   sync.Once
	running sync.WaitGroup
	nudge   chan struct{}
	// tgt belongs to keepTickets.
	tgt ticket

	mu sync.Mutex
	// client never changes once it is known, because the nodes' ACLs name it.
	client string
	// services are by the principal's name, which may lack the realm.
	services map[string]*service
}

// service is what there is for one of the servers' principals.
type service struct {
	name   string
	ticket ticket
	// failure is that of the last request, which ended at asked. answered is closed when the next one does.
	failure    error
	asked, due time.Time
	pause      time.Duration
	answered   chan struct{}
	// needed is set by a connection, whose server a reconfig may have taken off the list.
	needed bool
	// warned is set once the present run of failures has been logged.
	warned bool
}

func newMechanism(config sasl.Config) sasl.Mechanism {
	m := &mechanism{config: config, nudge: make(chan struct{}, 1), services: make(map[string]*service)}
	m.life, m.end = context.WithCancel(context.Background())
	return m
}

func (m *mechanism) Check() error {
	p, err := readProfile()
	switch {
	case err != nil:
	case m.config.Keytab != "":
		_, _, err = readKeytab(m.config.Keytab, m.config.Principal)
	default:
		_, err = p.readCache(m.config.Principal)
	}
	return err
}

func (m *mechanism) Name() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.client
}

func (m *mechanism) Close() {
	m.end()
	m.running.Wait()
}

func (m *mechanism) Authenticate(ctx context.Context, server string, send sasl.Send) error {
	s := m.service(server)
	m.start.Do(func() { m.running.Go(m.keepTickets) })
	t, err := m.await(ctx, s)
	if err != nil {
		return err
	}
	if err = t.present(send); errors.Is(err, sasl.ErrRefused) {
		// The server's key may have changed since the ticket was made.
		m.hurry(s)
		return sasl.Denyf("the server has not taken the ticket for %s; check that it uses Kerberos, as baton doctor shows, "+
			"that it has that principal's current key, and that its clock agrees with this host's", t.server())
	}
	return err
}

func (m *mechanism) service(server string) *service {
	host, _, _ := net.SplitHostPort(server)
	name := cmp.Or(m.config.ServerPrincipal, "zookeeper")
	// A server's principal always has a host.
	if given := parsePrincipal(name); !strings.Contains(given.name, "/") {
		name = given.name + "/_HOST" + name[len(given.name):]
	}
	name = strings.ReplaceAll(name, "_HOST", strings.ToLower(strings.TrimSuffix(host, ".")))
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.services[name] == nil {
		m.services[name] = &service{name: name, answered: make(chan struct{})}
	}
	return m.services[name]
}

// await waits only if there is no valid ticket.
func (m *mechanism) await(ctx context.Context, s *service) (ticket, error) {
	m.mu.Lock()
	t, failure, answered := s.ticket, s.failure, s.answered
	m.mu.Unlock()
	if t.valid() {
		return t, nil
	}
	var impatient <-chan time.Time
	if m.hurry(s); failure != nil {
		impatient = time.After(patience)
	}
	select {
	case <-answered:
	case <-impatient:
	case <-ctx.Done():
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.ticket.valid() {
		return s.ticket, nil
	}
	return ticket{}, cmp.Or(s.failure, fmt.Errorf("no KDC has answered the request for a ticket for %s", s.name))
}

// hurry has a new ticket asked for as soon as minPause allows.
func (m *mechanism) hurry(s *service) {
	m.mu.Lock()
	s.due, s.needed = s.asked.Add(minPause), true
	m.mu.Unlock()
	select {
	case m.nudge <- struct{}{}:
	default:
	}
}

// keepTickets looks at the clock and the servers now and then, since either may change without notice.
func (m *mechanism) keepTickets() {
	tick := time.NewTicker(minPause / 2)
	defer tick.Stop()
	for {
		if due := m.due(); len(due) > 0 {
			m.refresh(due)
		}
		select {
		case <-tick.C:
		case <-m.nudge:
		case <-m.life.Done():
			return
		}
	}
}

func (m *mechanism) due() (due []*service) {
	listed := make(map[*service]bool)
	for _, server := range m.config.Servers() {
		listed[m.service(server)] = true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.services {
		if (listed[s] || s.needed) && !time.Now().Before(s.due) {
			due = append(due, s)
		}
	}
	return due
}

// refresh reads the files anew, so that a new keytab or a kinit needs no restart.
func (m *mechanism) refresh(due []*service) {
	p, err := readProfile()
	if err != nil {
		err = sasl.Denyf("%v", err)
	} else {
		err = withoutPanic(func() error { return m.refreshTGT(p) })
	}
	var requests sync.WaitGroup
	for _, s := range due {
		requests.Go(func() {
			var t ticket
			failure := err
			if failure == nil {
				failure = withoutPanic(func() (err error) {
					server := parsePrincipal(s.name)
					_, host, _ := strings.Cut(server.name, "/")
					server.realm = cmp.Or(server.realm, p.realmOf(host), m.tgt.client.realm)
					t, err = p.serviceTicket(m.life, m.tgt, server)
					return err
				})
			}
			m.settle(s, t, failure)
		})
	}
	requests.Wait()
}

func (m *mechanism) refreshTGT(p *profile) error {
	wanted := cmp.Or(m.Name(), m.config.Principal)
	if m.config.Keytab != "" {
		client, keys, err := readKeytab(m.config.Keytab, wanted)
		if err != nil {
			return sasl.Denyf("%v", err)
		}
		// A ticket lasts no longer than the one that it was granted for, so that is always a new one.
		m.tgt, err = p.logIn(m.life, client, keys)
		return err
	}
	cached, err := p.readCache(wanted)
	if err != nil {
		return sasl.Denyf("%v", err)
	}
	if cached.end.After(m.tgt.end) {
		m.tgt = cached
	}
	if !m.tgt.valid() {
		return sasl.Denyf("the ticket of %s has expired, by this host's clock at %s; run kinit, or give --keytab", m.tgt.client, m.tgt.end.Format(time.RFC3339))
	}
	if m.tgt.renewable {
		// If this fails, the old one is still good.
		if renewed, err := p.grant(m.life, m.tgt, ticketGranter(m.tgt.client.realm), true); err == nil {
			m.tgt = renewed
		}
	}
	return nil
}

func (m *mechanism) settle(s *service, t ticket, failure error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	const cannotRenew = "cannot renew a Kerberos ticket; once it has expired, this client cannot reconnect to ZooKeeper"
	switch {
	// The KDC goes on granting tickets to the last moment, though none outlasts the one that it was granted for.
	case failure == nil && s.ticket.valid() && !t.kdcEnd.After(s.ticket.kdcEnd):
		if !s.warned {
			m.config.Logger.Warn(cannotRenew, "server", s.name, "expires", t.end, "error", "it has reached the end of its life; run kinit, or give --keytab")
		}
		s.warned = true
	// Until the client has had any ticket, the failure is a connection's to report.
	case failure == nil || s.warned || m.client == "" || m.life.Err() != nil:
		s.warned = s.warned && failure != nil
	case s.ticket.valid():
		s.warned = true
		m.config.Logger.Warn(cannotRenew, "server", s.name, "expires", s.ticket.end, "error", failure)
	default:
		s.warned = true
		m.config.Logger.Warn("cannot get a Kerberos ticket for a server, so this client cannot move to it", "server", s.name, "error", failure)
	}
	if s.asked, s.failure = time.Now(), failure; failure == nil {
		s.ticket, s.pause, m.client = t, 0, t.client.String()
		s.due = t.halfLife()
	} else {
		s.pause = min(max(2*s.pause, minPause), maxPause)
		s.due = s.asked.Add(s.pause)
	}
	close(s.answered)
	s.answered, s.needed = make(chan struct{}), false
}

// withoutPanic keeps a malformed answer, whose lengths the library trusts, from ending the program.
func withoutPanic(request func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the KDC's answer is malformed: %v", cause)
		}
	}()
	return request()
}
