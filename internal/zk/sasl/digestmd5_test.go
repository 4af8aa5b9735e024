package sasl

import (
	"errors"
	"testing"
)

func TestDigestMD5GivesTheExampleOfItsRFC(t *testing.T) {
	challenge := directives([]byte(`realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",algorithm=md5-sess,charset=utf-8`))
	response, proof := digestMD5{"chris", "secret"}.respond(challenge, "imap/elwood.innosoft.com", "OA6MHXh6VqTrRk")
	if directives([]byte(response))["response"] != "d388dad90d4bbd760a152321f2143af7" || proof != "ea40f60335c427b5527b84dbabcdfffd" {
		t.Errorf("the response is %s, and the proof %s", response, proof)
	}
}

func TestAUsersNameStaysOneValue(t *testing.T) {
	const user = `a\",authzid="super`
	response, _ := digestMD5{user, "secret"}.respond(nil, digestURI, "nonce")
	if got := directives([]byte(response)); got["username"] != user || got["authzid"] != "" {
		t.Errorf("the response is %s", response)
	}
}

func TestAServerMustProveThatItKnowsThePassword(t *testing.T) {
	for _, last := range []string{"", "rspauth=", "rspauth=ea40f60335c427b5527b84dbabcdfffd", "other=1"} {
		err := digestMD5{"a", "secret"}.Authenticate(t.Context(), "", func(token []byte) ([]byte, error) {
			if len(token) == 0 {
				return []byte(`realm="zk-sasl-md5",nonce="abc"`), nil
			}
			return []byte(last), nil
		})
		if _, denied := errors.AsType[Denial](err); !denied {
			t.Errorf("the answer %q gave %v", last, err)
		}
	}
}
