package zk

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"net"

	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/zk/proto"
)

// Demand is what a server asks of a client that has no more than this one's certificate.
type Demand struct {
	// Mechanism is the server's for SASL, if it shows one.
	Mechanism string
	// Required is set if it serves no such client. SASL and Digest then say what would do.
	Required, SASL, Digest bool
}

// String is empty for a server that asks for nothing, and offers nothing.
func (d Demand) String() string {
	const digest = "digest credentials (--auth-file)"
	sasl := map[string]string{storeurl.DigestMD5: "DIGEST-MD5", storeurl.Kerberos: "Kerberos"}[d.Mechanism] + " (--sasl " + d.Mechanism + ")"
	switch {
	case d.SASL && d.Digest:
		return "demands " + sasl + " or " + digest
	case d.SASL:
		return "demands " + sasl
	case d.Digest:
		return "demands " + digest
	case d.Required:
		return "demands a client certificate (--tls-cert) or another scheme, or demands SASL but has no JAAS file"
	case d.Mechanism != "":
		return "offers " + sasl
	}
	return ""
}

// findDemand has no request that asks, so it reads the demand from how the server refuses.
func (c *Client) findDemand(ctx context.Context, to endpoint) (d Demand, err error) {
	ping := proto.Request{Op: proto.OpPing}
	pinged, err := c.try(ctx, to, ping)
	if err != nil {
		return d, err
	}
	d.Required = pinged[0].Code == proto.AuthRequired
	// DIGEST-MD5 begins with an empty token, which Kerberos refuses. Either refuses a second.
	// The refusal has a code of its own if SASL is among the schemes that the server enforces.
	tokens, err := c.try(ctx, to, proto.SASL(nil), proto.SASL(nil))
	if err != nil {
		return d, err
	}
	if len(tokens[0].Data) > 0 {
		d.Mechanism = storeurl.DigestMD5
	} else if tokens[0].Code != proto.OK {
		d.Mechanism = storeurl.Kerberos
	}
	if d.SASL = tokens[len(tokens)-1].Code == proto.AuthRequired && d.Required; !d.Required {
		return d, nil
	}
	// The digest scheme takes any credentials, and leaves it to ACLs to tell them apart.
	digested, err := c.try(ctx, to, proto.Auth("digest", []byte("baton-doctor:"+rand.Text())), ping)
	d.Digest = err == nil && digested[len(digested)-1].Code == proto.OK
	return d, err
}

// try sends requests in a session of their own, up to the first that is refused.
func (c *Client) try(ctx context.Context, to endpoint, requests ...proto.Request) (replies []proto.Reply, err error) {
	err = c.converse(ctx, to, func(conn net.Conn) error {
		if _, err := proto.Connect(conn, proto.Session{Timeout: minSessionTimeout}, 0); err != nil {
			return err
		}
		// If this is lost or refused, the session expires by itself.
		defer func() { _, _ = conn.Write(proto.Request{Op: proto.OpCloseSession}.AppendFrame(nil, 1)) }()
		for _, request := range requests {
			reply, err := roundTrip(conn, request)
			if replies = append(replies, reply); err != nil || reply.Code != proto.OK {
				return err
			}
		}
		return nil
	})
	return replies, explainHangUp(err)
}

func roundTrip(conn net.Conn, request proto.Request) (proto.Reply, error) {
	const longest = 64 << 10
	_, writeErr := conn.Write(request.AppendFrame(nil, 1))
	frame, err := proto.ReadFrame(bufio.NewReader(conn), longest)
	if err := errors.Join(writeErr, err); err != nil || frame.Code != proto.OK {
		return proto.Reply{Code: frame.Code}, err
	}
	return request.Decode(frame.Body)
}
