package kerberos

import (
	"cmp"
	"crypto/rand"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/chksumtype"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/baton-ha/baton/internal/zk/sasl"
)

// noSecurityLayer is the only choice that ZooKeeper has.
const noSecurityLayer = 1

// present is SASL's GSSAPI exchange, of RFC 4752. The server signs its offer with a key that is new for
// each exchange. That proves who it is, without the round trip that asking for an AP-REP would add.
func (t ticket) present(send sasl.Send) error {
	authenticator, err := types.NewAuthenticator(t.client.realm, t.client.parts())
	if err != nil {
		return err
	}
	key := types.EncryptionKey{KeyType: t.key.KeyType, KeyValue: make([]byte, len(t.key.KeyValue))}
	_, _ = rand.Read(key.KeyValue) // It never fails.
	authenticator.SubKey = key
	token, err := t.initialToken(authenticator)
	if err != nil {
		return err
	}
	if token, err = send(token); err != nil {
		return err
	} else if len(token) == 0 {
		// The server has no SASL, or has allowSaslFailedClients.
		return sasl.ErrRefused
	}
	var offer gssapi.WrapToken
	if offer.Unmarshal(token, true) != nil {
		return sasl.Denyf("the server's SASL mechanism is not Kerberos; try --sasl digest-md5")
	}
	if signed, _ := offer.Verify(key, keyusage.GSSAPI_ACCEPTOR_SEAL); !signed {
		return sasl.Denyf("the server could not prove that it is %s; check that the address is ZooKeeper's", t.server())
	}
	cipher, err := crypto.GetEtype(key.KeyType)
	if err != nil {
		return err
	}
	choice := gssapi.WrapToken{EC: uint16(cipher.GetHMACBitLength() / 8), SndSeqNum: uint64(authenticator.SeqNumber), Payload: []byte{noSecurityLayer, 0, 0, 0}}
	signErr := choice.SetCheckSum(key, keyusage.GSSAPI_INITIATOR_SEAL)
	if token, err = choice.Marshal(); signErr != nil || err != nil {
		return errors.Join(signErr, err)
	}
	_, err = send(token)
	return err
}

func (t ticket) server() principal { return principal{t.SName.PrincipalNameString(), t.Realm} }

// initialToken is that of RFC 4121, section 4.1.
func (t ticket) initialToken(authenticator types.Authenticator) ([]byte, error) {
	const bindingsSize = 16
	checksum := append(binary.LittleEndian.AppendUint32(nil, bindingsSize), make([]byte, bindingsSize)...)
	authenticator.Cksum = types.Checksum{CksumType: chksumtype.GSSAPI, Checksum: binary.LittleEndian.AppendUint32(checksum, gssapi.ContextFlagInteg)}
	request, err := messages.NewAPReq(t.Ticket, t.key, authenticator)
	if err != nil {
		return nil, err
	}
	body, bodyErr := request.Marshal()
	mechanism, err := asn1.Marshal(asn1.ObjectIdentifier(gssapi.OIDKRB5.OID()))
	if err := cmp.Or(bodyErr, err); err != nil {
		return nil, err
	}
	requestID := []byte{1, 0}
	return asn1.Marshal(asn1.RawValue{Class: asn1.ClassApplication, IsCompound: true, Bytes: slices.Concat(mechanism, requestID, body)})
}
