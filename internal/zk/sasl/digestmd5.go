package sasl

import (
	"cmp"
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// digestURI is the same for every ZooKeeper server.
const digestURI = "zookeeper/zk-sasl-md5"

// digestMD5 follows RFC 2831. ZooKeeper has no security layer, so it only authenticates.
type digestMD5 struct{ user, password string }

func (d digestMD5) Name() string { return d.user }
func (d digestMD5) Close()       {}

func (d digestMD5) Check() error {
	if d.user == "" {
		return errors.New("DIGEST-MD5 needs a user and a password; give them with --auth-file or BATON_AUTH")
	}
	return nil
}

func (d digestMD5) Authenticate(_ context.Context, _ string, send Send) error {
	token, err := send(nil)
	challenge := directives(token)
	switch {
	case err != nil && !errors.Is(err, ErrRefused):
		return err
	case err != nil:
		return Denyf("the server's SASL mechanism is Kerberos, not DIGEST-MD5; use --sasl kerberos")
	case challenge["nonce"] == "":
		return Denyf("the server does not offer DIGEST-MD5; give it a JAAS file with a DigestLoginModule, or change or leave out --sasl")
	}
	response, proof := d.respond(challenge, digestURI, rand.Text())
	switch token, err = send([]byte(response)); {
	case err != nil && !errors.Is(err, ErrRefused):
		return err
	case len(token) == 0: // With allowSaslFailedClients, this is all that shows a refusal.
		return Denyf("the server has refused the password of %s, or has no such user; check both against its JAAS file", d.user)
	case subtle.ConstantTimeCompare([]byte(directives(token)["rspauth"]), []byte(proof)) != 1:
		return Denyf("the server could not prove that it knows the password of %s; check that the address is ZooKeeper's", d.user)
	}
	return nil
}

// respond also returns the proof that a server with the same password will give.
func (d digestMD5) respond(challenge map[string]string, uri, clientNonce string) (response, proof string) {
	realm, nonce := challenge["realm"], challenge["nonce"]
	secret := md5.Sum([]byte(latin1(d.user) + ":" + latin1(realm) + ":" + latin1(d.password)))
	session := md5.Sum([]byte(string(secret[:]) + ":" + nonce + ":" + clientNonce))
	sign := func(method string) string {
		return fmt.Sprintf("%x", md5.Sum(fmt.Appendf(nil, "%x:%s:00000001:%s:auth:%x", session, nonce, clientNonce, md5.Sum([]byte(method+":"+uri)))))
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	return fmt.Sprintf(`charset=utf-8,username="%s",realm="%s",nonce="%s",nc=00000001,cnonce="%s",digest-uri="%s",response=%s,qop=auth`,
		quote(d.user), quote(realm), quote(nonce), clientNonce, uri, sign("AUTHENTICATE")), sign("")
}

// latin1 is how a text is hashed, if all of it can be written so.
func latin1(text string) string {
	var encoded []byte
	for _, r := range text {
		if r > unicode.MaxLatin1 {
			return text
		}
		encoded = append(encoded, byte(r))
	}
	return string(encoded)
}

var (
	directive = regexp.MustCompile(`([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))`)
	escape    = regexp.MustCompile(`\\(.)`)
)

func directives(token []byte) map[string]string {
	const longest = 2048
	found := make(map[string]string)
	for _, match := range directive.FindAllStringSubmatch(string(token[:min(len(token), longest)]), -1) {
		found[strings.ToLower(match[1])] = cmp.Or(escape.ReplaceAllString(match[2], "$1"), match[3])
	}
	return found
}
