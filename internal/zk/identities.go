package zk

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/baton-ha/baton/internal/zk/proto"
)

// maxIdentities is a limit because every create carries them all.
const maxIdentities = 256

var (
	// nextIdentity looks for the scheme, because a certificate's subject has commas and spaces too.
	nextIdentity = regexp.MustCompile(`(?i)[\s,;]+(sasl|x509|digest|ip|world|auth):`)
	permissions  = regexp.MustCompile(`:[cdrwa]{1,5}$`)
	// looseSubject is how tools print a subject. The server compares the text, and its own has no such spaces.
	looseSubject = regexp.MustCompile(`(^|[^\\],)\s*([\w.]+)\s*=\s*`)
)

// parseIdentities reads lists of scheme:id. It gives each identity all permissions.
func parseIdentities(lists []string) (acl []ACL, err error) {
	for _, list := range lists {
		for text := range strings.SplitSeq(nextIdentity.ReplaceAllString(strings.Trim(list, " \t\r\n,;"), "\n$1:"), "\n") {
			start, id, _ := strings.Cut(strings.TrimSpace(text), ":")
			scheme, id := strings.ToLower(start), strings.TrimSpace(id)
			switch {
			case scheme == "world" && strings.EqualFold(id, "anyone"):
				id = "anyone"
			case !slices.Contains([]string{"sasl", "x509", "digest", "ip"}, scheme) || id == "" || strings.ContainsFunc(id, unicode.IsControl):
				// Only the start is quoted, since the rest may be a password.
				return nil, fmt.Errorf("the ACL's identity that starts with %.60q is malformed; write sasl:NAME, x509:SUBJECT, digest:USER:HASH, ip:ADDRESS or world:anyone", start)
			case scheme != "ip" && permissions.MatchString(id):
				return nil, errors.New("an identity of the ACL ends in permissions; leave them out, since each identity gets all")
			case scheme == "digest" && !isDigestID(id):
				return nil, errors.New("a digest identity of the ACL is not digest:USER:HASH; give the Base64 hash of user:password, and not the password")
			case scheme == "sasl" && strings.ContainsAny(id, ",;"):
				return nil, fmt.Errorf("the ACL's identity %.60q has several names; put sasl: before each", text)
			case scheme == "x509":
				id = looseSubject.ReplaceAllString(id, "$1$2=")
			}
			if entry := (ACL{Perms: permAll, Scheme: scheme, ID: id}); !slices.Contains(acl, entry) {
				acl = append(acl, entry)
			}
			if len(acl) > maxIdentities {
				return nil, fmt.Errorf("the ACL names more than %d identities; let members share one", maxIdentities)
			}
		}
	}
	if len(acl) > 1 && slices.Contains(acl, openACL[0]) {
		return nil, errors.New("the ACL has world:anyone, which admits every client; give it alone, or leave it out")
	}
	return acl, nil
}

// Identities is the reverse of parseIdentities.
func Identities(acl []ACL) (names []string) {
	for _, entry := range acl {
		names = append(names, entry.Scheme+":"+entry.ID)
	}
	return names
}

// checkedACL returns the operator's list if that admits this client. So where all
// members have the same list, none that is missing from it can join.
func (conn *Conn) checkedACL(ctx context.Context, parent string) ([]ACL, error) {
	client := conn.session.client
	if admitted, err := conn.admits(ctx, parent, client.config.ACL); admitted || err != nil {
		return client.config.ACL, err
	}
	own := "its identity, such as x509: and the subject of its certificate"
	if client.mechanism != nil {
		acl, err := conn.findSASLName(ctx, parent)
		if err != nil {
			return nil, err
		}
		own = Identities(acl)[0]
	}
	return nil, &Refusal{Err: fmt.Errorf("%w, because --acl would lock this client out of its own nodes; add %s", ErrDenied, own)}
}

// saslACL admits the client alone, unless that would shut out others who share the parent with it.
func (conn *Conn) saslACL(ctx context.Context, parent string) ([]ACL, error) {
	own, err := conn.findSASLName(ctx, parent)
	if err != nil {
		return nil, err
	}
	if err := conn.checkSharing(ctx, parent, own); err != nil {
		return nil, err
	}
	if strings.Contains(own[0].ID, "/") {
		conn.session.client.warnOfHost.Do(func() {
			conn.session.client.config.Logger.Warn("new nodes admit only this host's principal; name those of all members with --acl", "identity", Identities(own)[0])
		})
	}
	return own, nil
}

// CheckSharing fails if a child with the default ACL would shut out others who share its parent.
// Commit sees to that only for a session's first node, so that no takeover pays for it.
func (conn *Conn) CheckSharing(ctx context.Context, parent string) error {
	own, client := conn.session.ownACL.Load(), conn.session.client
	if own == nil || client.mechanism == nil || len(client.config.ACL) > 0 {
		return nil
	}
	return conn.explain("create a child of", conn.Abs(parent), conn.checkSharing(ctx, conn.Abs(parent), *own))
}

func (conn *Conn) checkSharing(ctx context.Context, parent string, own []ACL) error {
	reply, err := conn.do(ctx, proto.GetACL(parent))
	switch peers := shutOut(reply.ACL, own); {
	case Passing(err):
		return fmt.Errorf("%w, so %w", err, ErrNotSent)
	case err != nil && !errors.Is(err, proto.NoAuth) && !errors.Is(err, ErrNoNode):
		return err
	case len(peers) > 0 && slices.Contains(reply.ACL, own[0]):
		return &Refusal{Err: fmt.Errorf("%w, because a node for %s alone would lock out %q, who share %s; name all who need it with --acl",
			ErrDenied, Identities(own)[0], peers, parent)}
	}
	return nil
}

// shutOut returns the principals and certificates that have all permissions in one ACL, and are not in another.
func shutOut(from, to []ACL) []string {
	return Identities(slices.DeleteFunc(slices.Clone(from), func(entry ACL) bool {
		return entry.Perms != permAll || entry.Scheme != "sasl" && entry.Scheme != "x509" || slices.Contains(to, entry)
	}))
}

// findSASLName tries what a server may make of a principal, by removeHostFromPrincipal and removeRealmFromPrincipal.
// The auth scheme is no way out, because it also admits whoever shares this connection's certificate.
func (conn *Conn) findSASLName(ctx context.Context, parent string) ([]ACL, error) {
	full := conn.session.client.mechanism.Name()
	withHost, _, _ := strings.Cut(full, "@")
	short, _, _ := strings.Cut(withHost, "/")
	for _, name := range slices.Compact([]string{full, withHost, short, short + full[len(withHost):]}) {
		acl := []ACL{{Perms: permAll, Scheme: "sasl", ID: name}}
		if admitted, err := conn.admits(ctx, parent, acl); admitted || err != nil {
			return acl, err
		}
	}
	return nil, &Refusal{Err: fmt.Errorf("%w, because the server knows %s by a name from its auth_to_local rules; give that name with --acl sasl:NAME", ErrDenied, full)}
}
