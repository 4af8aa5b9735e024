package kerberos

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/errorcode"
	"github.com/jcmturner/gokrb5/v8/messages"

	"github.com/baton-ha/baton/internal/zk/sasl"
)

const (
	kdcTimeout = 5 * time.Second
	// headStart is how long a KDC has before the next is asked too.
	headStart   = 300 * time.Millisecond
	maxKDCReply = 1 << 20
)

// kdcs returns a realm's, as host:port.
func (p *profile) kdcs(ctx context.Context, realm string) (addresses []string, err error) {
	listed := p.values[pathOf("realms", realm, "kdc")]
	for _, address := range listed {
		if strings.Contains(address, "://") {
			continue
		}
		address = strings.TrimPrefix(strings.TrimPrefix(address, "tcp/"), "udp/")
		if _, _, err := net.SplitHostPort(address); err != nil {
			address = net.JoinHostPort(strings.Trim(address, "[]"), "88")
		}
		addresses = append(addresses, address)
	}
	switch useDNS := strings.ToLower(p.get("libdefaults", "dns_lookup_kdc")); {
	case len(addresses) > 0:
		return addresses, nil
	case len(listed) > 0:
		return nil, sasl.Denyf("the realm %s has only KDC proxies, which are not supported; name a KDC in krb5.conf", realm)
	case slices.Contains([]string{"false", "no", "n", "off", "nil", "0"}, useDNS):
		return nil, sasl.Denyf("krb5.conf names no KDC for the realm %s; add one, or check the realm and KRB5_CONFIG", realm)
	}
	_, records, err := net.DefaultResolver.LookupSRV(ctx, "kerberos", "tcp", realm+".")
	for _, record := range records {
		addresses = append(addresses, net.JoinHostPort(record.Target, strconv.Itoa(int(record.Port))))
	}
	if len(addresses) == 0 {
		return nil, fmt.Errorf("neither krb5.conf nor DNS names a KDC for the realm %s; check the realm and KRB5_CONFIG: %w", realm, err)
	}
	return addresses, nil
}

// ask returns the first answer from a realm's KDCs. A refusal is a messages.KRBError.
// The library's own client cannot be interrupted, and turns refusals into text.
func (p *profile) ask(ctx context.Context, realm string, message interface{ Marshal() ([]byte, error) }) ([]byte, error) {
	request, err := message.Marshal()
	if err != nil {
		return nil, err
	}
	var attempts sync.WaitGroup
	defer attempts.Wait()
	ctx, cancel := context.WithTimeout(ctx, kdcTimeout)
	defer cancel()
	addresses, err := p.kdcs(ctx, realm)
	if err != nil {
		return nil, err
	}
	type answer struct {
		reply []byte
		err   error
	}
	networks := []string{"tcp", "udp"}
	answers := make(chan answer, len(networks)*len(addresses))
	for started, failed := 0, 0; failed < cap(answers); {
		var next <-chan time.Time
		if started < cap(answers) {
			network, address := networks[started/len(addresses)], addresses[started%len(addresses)]
			attempts.Go(func() {
				reply, err := exchange(ctx, network, address, request)
				answers <- answer{reply, err}
			})
			started, next = started+1, time.After(headStart)
		}
		select {
		case <-next:
		case a := <-answers:
			refusal, refused := errors.AsType[messages.KRBError](a.err)
			if a.err == nil || refused && refusal.ErrorCode != errorcode.KRB_ERR_RESPONSE_TOO_BIG && refusal.ErrorCode != errorcode.KDC_ERR_SVC_UNAVAILABLE {
				return a.reply, a.err
			}
			if failed++; failed == 1 {
				err = a.err
			}
		}
	}
	// The cause is not wrapped, or a timeout here would pass for the caller's own.
	return nil, fmt.Errorf("no KDC of the realm %s answers at %s: %s", realm, strings.Join(addresses, ", "), err.Error())
}

func exchange(ctx context.Context, network, address string, request []byte) ([]byte, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	read := readDatagram
	if network == "tcp" {
		read, request = readRecord, append(binary.BigEndian.AppendUint32(nil, uint32(len(request))), request...)
	}
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	reply, err := read(conn)
	if refusal := new(messages.KRBError); err == nil && refusal.Unmarshal(reply) == nil {
		return nil, *refusal
	}
	return reply, err
}

func readDatagram(conn net.Conn) ([]byte, error) {
	reply := make([]byte, 64<<10)
	n, err := conn.Read(reply)
	return reply[:n], err
}

func readRecord(conn net.Conn) ([]byte, error) {
	var length uint32
	if err := binary.Read(conn, binary.BigEndian, &length); err != nil {
		return nil, err
	} else if length > maxKDCReply {
		return nil, errors.New("the answer is not a KDC's")
	}
	reply := make([]byte, length)
	_, err := io.ReadFull(conn, reply)
	return reply, err
}
