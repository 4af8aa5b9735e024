package storeurl

// The mechanisms of SASL.
const (
	DigestMD5 = "digest-md5"
	Kerberos  = "kerberos"
)

// SASL says how to log in to ZooKeeper. The zero value is without SASL.
type SASL struct {
	Mechanism string
	// These are for Kerberos, and each may be empty.
	Keytab, Principal, ServerPrincipal string
}
