package zk

import (
	"context"
	"crypto"
	"crypto/rand"
	_ "crypto/sha1" // These register the algorithms.
	_ "crypto/sha256"
	_ "crypto/sha3"
	_ "crypto/sha512"
	"encoding/base64"
	"fmt"
	"path"

	"github.com/baton-ha/baton/internal/zk/proto"
)

// digestAlgorithms are values of the server's digestAlg, the default first.
var digestAlgorithms = []crypto.Hash{crypto.SHA1, crypto.SHA3_256, crypto.SHA256, crypto.SHA384, crypto.SHA512, crypto.SHA3_384, crypto.SHA3_512}

// Digest returns the ID by which a stock server's digest scheme knows a user.
func Digest(user, password string) string { return digest(crypto.SHA1, user, password) }

func digest(algorithm crypto.Hash, user, password string) string {
	hash := algorithm.New()
	hash.Write([]byte(user + ":" + password))
	return user + ":" + base64.StdEncoding.EncodeToString(hash.Sum(nil))
}

// learnDigest finds the ID that the server has for the credentials, before the session's first node
// needs it. That node is to be a child of parent, and an error is one that its creation would meet.
//
// The auth scheme would save the search, but it also admits whoever shares this connection's
// certificate, or a proxy's. So it is left for an algorithm that is not known here.
func (conn *Conn) learnDigest(ctx context.Context, parent string) error {
	config := conn.session.client.config
	if config.User == "" || conn.session.ownACL.Load() != nil {
		return nil
	}
	for _, algorithm := range digestAlgorithms {
		acl := []ACL{{Perms: permAll, Scheme: "digest", ID: digest(algorithm, config.User, config.Password)}}
		if admitted, err := conn.admits(ctx, parent, acl); err != nil {
			return err
		} else if admitted {
			conn.session.ownACL.Store(&acl)
			return nil
		}
	}
	conn.session.ownACL.Store(&[]ACL{{Perms: permAll, Scheme: "auth"}})
	return nil
}

// admits tries an ACL in a transaction whose last step must fail, so that no client sees a change.
func (conn *Conn) admits(ctx context.Context, parent string, acl []ACL) (bool, error) {
	create := Create(path.Join(parent, "acl-"+rand.Text()), nil, Persistent).WithACL(acl).write
	steps, err := conn.transact(ctx, create, Check(create.Path, AnyVersion).write, create)
	switch {
	case Passing(err):
		return false, fmt.Errorf("%w, so %w", err, ErrNotSent)
	case err != nil:
		return false, err
	case steps[0].Code != proto.OK:
		return false, &Refusal{Err: steps[0].Code}
	}
	return steps[1].Code != proto.NoAuth, nil
}
