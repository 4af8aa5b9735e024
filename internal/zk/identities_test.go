package zk

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/store/storeurl"
)

func TestIdentitiesAreReadAsOperatorsWriteThem(t *testing.T) {
	want := []string{"sasl:a/host1@R", `x509:CN=a b,O=c\, d`, "ip:10.0.0.0/8", "digest:" + Digest("u", "p")}
	for _, lists := range [][]string{
		want, {strings.Join(want, ",")}, {strings.Join(want, " ")}, {strings.Join(want, "\r\n") + "\r\n"},
		{" SASL:a/host1@R; ", `X509:CN = a b, O = c\, d`, want[2], want[3], want[0]},
	} {
		if acl, err := parseIdentities(lists); err != nil || !slices.Equal(Identities(acl), want) {
			t.Errorf("%q gave %q and %v", lists, Identities(acl), err)
		}
	}
}

func TestBadAccessSettingsNameTheirFix(t *testing.T) {
	var crowd []string
	for i := range maxIdentities + 1 {
		crowd = append(crowd, fmt.Sprint("sasl:", i))
	}
	kerberos := storeurl.SASL{Mechanism: "Kerberos"}
	for want, options := range map[string]storeurl.Options{
		"write sasl:NAME":           {ACL: []string{"a/host1@R"}},
		`"world" is malformed`:      {ACL: []string{"world:all"}},
		"give it alone":             {ACL: []string{"sasl:a,world:anyone"}},
		`"" is malformed`:           {ACL: []string{""}},
		"put sasl: before each":     {ACL: []string{"sasl:a,b"}},
		"ends in permissions":       {ACL: []string{"sasl:a:cdrwa"}},
		"and not the password":      {ACL: []string{"digest:a:hunter22"}},
		"more than 256":             {ACL: crowd},
		"use digest-md5 or":         {SASL: storeurl.SASL{Mechanism: "plain"}},
		"add --sasl kerberos":       {SASL: storeurl.SASL{Keytab: "file"}},
		"--auth-file or BATON_":     {SASL: storeurl.SASL{Mechanism: "digest-md5"}},
		"of no use with Kerberos":   {SASL: kerberos, User: "a", Password: "hunter22"},
		"baton-ha/baton/kerberos\"": {SASL: kerberos},
	} {
		if _, err := NewConfig("localhost", options); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("the error is %v, want %q", err, want)
		}
	}
}
