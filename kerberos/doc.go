// Package kerberos lets a program log in to ZooKeeper with Kerberos. Import it for that effect alone:
//
//	import _ "github.com/baton-ha/baton/kerberos"
//
//	client, err := baton.Open(url, baton.WithSASL(baton.SASL{Mechanism: "kerberos", Keytab: "/etc/billing.keytab"}))
//
// Package zookeeper has the same option. The realm's settings come from the files in KRB5_CONFIG, or from
// /etc/krb5.conf. Without a keytab, tickets come from the cache that kinit fills, which must be a file.
package kerberos

import "github.com/baton-ha/baton/internal/zk/sasl"

func init() { sasl.NewKerberos = newMechanism }
