package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana/errorcode"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/iana/patype"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/baton-ha/baton/internal/zk/sasl"
)

// maxSkew is Kerberos's usual limit on the difference between two clocks.
const maxSkew = 5 * time.Minute

// ciphers are those that current KDCs and JVMs allow. The older ones also have other GSS-API tokens.
var ciphers = []int32{
	etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96, etypeID.AES256_CTS_HMAC_SHA384_192, etypeID.AES128_CTS_HMAC_SHA256_128,
}

type principal struct{ name, realm string }

func parsePrincipal(text string) principal {
	if at := strings.LastIndex(text, "@"); at >= 0 {
		return principal{text[:at], text[at+1:]}
	}
	return principal{name: text}
}

func ticketGranter(realm string) principal { return principal{"krbtgt/" + realm, realm} }

func (p principal) String() string { return p.name + "@" + p.realm }

// is takes a name that may lack the realm, or be empty.
func (p principal) is(name string) bool { return name == "" || name == p.name || name == p.String() }

func (p principal) parts() types.PrincipalName {
	return types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, p.name)
}

type ticket struct {
	messages.Ticket
	client     principal
	key        types.EncryptionKey
	start, end time.Time
	// kdcEnd is the end by the KDC's clock. Two tickets with the same can differ in end by a second, as the KDC rounds.
	kdcEnd    time.Time
	renewable bool
}

// newTicket counts on this host's wall clock, which goes on while the host sleeps, and may differ from the KDC's.
func newTicket(client principal, reply messages.KDCRepFields) ticket {
	part, now := reply.DecryptedEncPart, time.Now().Round(0)
	return ticket{reply.Ticket, client, part.Key, now, now.Add(part.EndTime.Sub(issued(part))), part.EndTime, part.RenewTill.After(part.EndTime)}
}

func issued(part messages.EncKDCRepPart) time.Time {
	if part.StartTime.IsZero() {
		return part.AuthTime
	}
	return part.StartTime
}

func (t ticket) valid() bool { return time.Now().Before(t.end) }

// halfLife leaves the other half for a KDC that is down.
func (t ticket) halfLife() time.Time { return t.start.Add(t.end.Sub(t.start) / 2) }

func requestSettings(ciphers []int32) *config.Config {
	return &config.Config{LibDefaults: config.LibDefaults{
		DefaultTktEnctypeIDs: ciphers, DefaultTGSEnctypeIDs: ciphers, KDCDefaultOptions: types.NewKrbFlags(),
		TicketLifetime: 24 * time.Hour, Clockskew: maxSkew, NoAddresses: true,
	}}
}

// logIn gets a ticket-granting ticket.
func (p *profile) logIn(ctx context.Context, client principal, keys *keytab.Keytab) (none ticket, err error) {
	var have, lack []int32
	for _, cipher := range ciphers {
		if _, _, err := keys.GetEncryptionKey(client.parts(), client.realm, 0, cipher); err == nil {
			have = append(have, cipher)
		} else {
			lack = append(lack, cipher)
		}
	}
	if len(have) == 0 {
		return none, sasl.Denyf("the keytab has no AES key for %s; make a new one with kadmin's ktadd", client)
	}
	// The KDC answers under the first that it has a key for. The others may serve for the session key.
	settings := requestSettings(append(have, lack...))
	request, err := messages.NewASReqForTGT(client.realm, settings, client.parts())
	if err != nil {
		return none, err
	}
	answer, err := p.ask(ctx, client.realm, &request)
	if demand, refused := errors.AsType[messages.KRBError](err); refused && demand.ErrorCode == errorcode.KDC_ERR_PREAUTH_REQUIRED {
		if request.PAData, err = preauthenticate(client, keys, demand); err == nil {
			answer, err = p.ask(ctx, client.realm, &request)
		}
	}
	var reply messages.ASRep
	if err == nil {
		err = reply.Unmarshal(answer)
	}
	if err != nil {
		return none, explain(err, client, ticketGranter(client.realm))
	}
	// Keytabs for Active Directory often have the right key under another version.
	reply.EncPart.KVNO = 0
	secret := credentials.New(client.name, client.realm).WithKeytab(keys)
	if _, err := reply.DecryptEncPart(secret); err != nil {
		return none, wrongKey(client)
	}
	_, err = reply.Verify(settings, secret, request)
	return newTicket(client, reply.KDCRepFields), cmp.Or(checkClock(issued(reply.DecryptedEncPart)), err)
}

// preauthenticate encrypts the time, with a key of the kind that the KDC asks for.
func preauthenticate(client principal, keys *keytab.Keytab, demand messages.KRBError) (types.PADataSequence, error) {
	var hints types.PADataSequence
	if err := hints.Unmarshal(demand.EData); err != nil {
		return nil, err
	}
	var kinds types.ETypeInfo2
	if i := slices.IndexFunc(hints, func(hint types.PAData) bool { return hint.PADataType == patype.PA_ETYPE_INFO2 }); i >= 0 {
		kinds, _ = hints[i].GetETypeInfo2() // Without any, no key fits.
	}
	for _, kind := range kinds {
		key, version, err := keys.GetEncryptionKey(client.parts(), client.realm, 0, kind.EType)
		if err != nil {
			continue
		}
		now, timeErr := types.GetPAEncTSEncAsnMarshalled()
		sealed, sealErr := crypto.GetEncryptedData(now, key, keyusage.AS_REQ_PA_ENC_TIMESTAMP, version)
		value, err := sealed.Marshal()
		return types.PADataSequence{{PADataType: patype.PA_ENC_TIMESTAMP, PADataValue: value}}, cmp.Or(timeErr, sealErr, err)
	}
	return nil, wrongKey(client)
}

// grant asks the realm that tgt is good for. The answer may be a ticket-granting ticket for another realm.
func (p *profile) grant(ctx context.Context, tgt ticket, server principal, renewal bool) (none ticket, err error) {
	settings, realm := requestSettings(ciphers), tgt.grantsIn()
	request, err := messages.NewTGSReq(tgt.client.parts(), realm, settings, tgt.Ticket, tgt.key, server.parts(), renewal)
	if err != nil {
		return none, err
	}
	var reply messages.TGSRep
	answer, err := p.ask(ctx, realm, &request)
	if err == nil {
		err = cmp.Or(reply.Unmarshal(answer), reply.DecryptEncPart(tgt.key))
	}
	if err != nil {
		return none, explain(err, tgt.client, principal{server.name, realm})
	}
	_, err = reply.Verify(settings, request)
	return newTicket(tgt.client, reply.KDCRepFields), cmp.Or(checkClock(issued(reply.DecryptedEncPart)), err)
}

// grantsIn returns nothing for a ticket that is not a ticket-granting one.
func (t ticket) grantsIn() string {
	if realm, found := strings.CutPrefix(t.SName.PrincipalNameString(), "krbtgt/"); found {
		return realm
	}
	return ""
}

// serviceTicket reaches the client's own realm, and those that trust it directly.
func (p *profile) serviceTicket(ctx context.Context, tgt ticket, server principal) (ticket, error) {
	first := server
	if server.realm != tgt.client.realm {
		first = ticketGranter(server.realm)
	}
	granted, err := p.grant(ctx, tgt, first, false)
	if err == nil && granted.grantsIn() != "" {
		granted, err = p.grant(ctx, granted, server, false)
	}
	if err == nil && granted.grantsIn() != "" {
		err = sasl.Denyf("the realm of %s does not trust %s directly; use a principal of the server's realm", server, tgt.client.realm)
	}
	return granted, err
}

func checkClock(kdc time.Time) error {
	if time.Since(kdc).Abs() > maxSkew {
		return skewed(kdc)
	}
	return nil
}

func skewed(kdc time.Time) error {
	skew, side := time.Since(kdc).Round(time.Second), "ahead of"
	if skew < 0 {
		side = "behind"
	}
	return sasl.Denyf("this host's clock is %v %s the KDC's, which is too much for Kerberos; set both by NTP", skew.Abs(), side)
}

func wrongKey(client principal) error {
	return sasl.Denyf("the keytab's key for %s is wrong, perhaps because its password has changed; get a current keytab", client)
}

// explain puts a KDC's refusal in an operator's words.
func explain(err error, client, server principal) error {
	refusal, refused := errors.AsType[messages.KRBError](err)
	if !refused {
		return err
	}
	switch code := refusal.ErrorCode; {
	case code == errorcode.KDC_ERR_C_PRINCIPAL_UNKNOWN:
		return sasl.Denyf("the KDC does not know the principal %s; create it, or check --principal", client)
	case code == errorcode.KDC_ERR_S_PRINCIPAL_UNKNOWN && strings.HasPrefix(server.name, "krbtgt/"):
		return sasl.Denyf("the KDC of %s has no trust with the server's realm, %s; check --server-principal and krb5.conf's domain_realm", server.realm, server.name[len("krbtgt/"):])
	case code == errorcode.KDC_ERR_S_PRINCIPAL_UNKNOWN:
		return sasl.Denyf("the KDC does not know the server's principal %s; name the server as its principal does, or give --server-principal", server)
	case code == errorcode.KRB_AP_ERR_SKEW, checkClock(refusal.STime) != nil: // A wrong clock also makes tickets seem too old or too new.
		return skewed(refusal.STime)
	case code == errorcode.KDC_ERR_PREAUTH_FAILED:
		return wrongKey(client)
	case code == errorcode.KDC_ERR_ETYPE_NOSUPP:
		return sasl.Denyf("the KDC lacks a fitting AES key for %s or %s; give both AES keys, and get a current keytab", client, server)
	case code == errorcode.KRB_ERR_GENERIC, code == errorcode.KRB_AP_ERR_TKT_EXPIRED, code == errorcode.KRB_AP_ERR_REPEAT:
		return fmt.Errorf("the KDC has given %s no ticket for %s: %s %.200q", client, server, errorcode.Lookup(code), refusal.EText)
	}
	return sasl.Denyf("the KDC refuses %s a ticket for %s: %s; ask the realm's administrator", client, server, errorcode.Lookup(refusal.ErrorCode))
}
