package zk

import (
	"context"
	"crypto"
	_ "crypto/sha1" // These register the algorithms.
	_ "crypto/sha256"
	_ "crypto/sha3"
	_ "crypto/sha512"
	"encoding/base64"
	"strings"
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

// isDigestID tells a hash from a password, which anyone who may read the ACL would see.
func isDigestID(id string) bool {
	_, encoded, _ := strings.Cut(id, ":")
	hash, err := base64.StdEncoding.DecodeString(encoded)
	return err == nil && len(hash) >= crypto.MD5.Size()
}

// serversChoice has the server name every identity of the connection.
var serversChoice = []ACL{{Perms: permAll, Scheme: "auth"}}

// digestACL finds the ID that the server has for the credentials.
//
// The auth scheme would save the search, but it also admits whoever shares this connection's
// certificate, or a proxy's. So it is left for an algorithm that is not known here.
func (conn *Conn) digestACL(ctx context.Context, parent string) ([]ACL, error) {
	config := conn.session.client.config
	for _, algorithm := range digestAlgorithms {
		acl := []ACL{{Perms: permAll, Scheme: "digest", ID: digest(algorithm, config.User, config.Password)}}
		if admitted, err := conn.admits(ctx, parent, acl); admitted || err != nil {
			return acl, err
		}
	}
	return serversChoice, nil
}
