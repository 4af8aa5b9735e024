package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"

	"github.com/baton-ha/baton/internal/store/storeurl"
)

// parses hides the library's errors, which may quote keys, and its panics at a file that is cut short.
func parses(unmarshal func([]byte) error, data string) (ok bool) {
	defer func() { _ = recover() }()
	return unmarshal(slices.Clip([]byte(data))) == nil
}

// readKeytab returns the newest keys of the wanted principal, which may be empty if there is only one.
func readKeytab(path, wanted string) (client principal, keys *keytab.Keytab, err error) {
	data, err := storeurl.ReadText(strings.TrimPrefix(path, "FILE:"))
	if err != nil {
		return client, nil, fmt.Errorf("read the keytab: %w", err)
	}
	all, keys := keytab.New(), keytab.New()
	if !parses(all.Unmarshal, data) || len(all.Entries) == 0 {
		return client, nil, fmt.Errorf("%s is not a keytab, or is empty or damaged; make one with kadmin's ktadd", path)
	}
	var names, matches []string
	for _, entry := range all.Entries {
		name := entry.Principal.String()
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
		if !parsePrincipal(name).is(wanted) {
			continue
		}
		if !slices.Contains(matches, name) {
			matches = append(matches, name)
		}
		if len(keys.Entries) == 0 || entry.KVNO > keys.Entries[0].KVNO {
			keys.Entries = append(keys.Entries[:0], entry)
		} else if entry.KVNO == keys.Entries[0].KVNO {
			keys.Entries = append(keys.Entries, entry)
		}
	}
	switch len(matches) {
	case 0:
		return client, nil, fmt.Errorf("the keytab %s has no key for %s; it has %q", path, wanted, names)
	case 1:
		return parsePrincipal(matches[0]), keys, nil
	}
	return client, nil, fmt.Errorf("the keytab %s has several principals; choose one of %q with --principal", path, matches)
}

// cacheType does not match the letter of a drive.
var cacheType = regexp.MustCompile(`^([A-Za-z]{2,}):(.*)`)

func (p *profile) cachePath() (string, error) {
	uid := strconv.Itoa(os.Getuid())
	name := cmp.Or(strings.TrimSpace(os.Getenv("KRB5CCNAME")), p.get("libdefaults", "default_ccache_name"), "/tmp/krb5cc_%{uid}")
	name = strings.NewReplacer("%{uid}", uid, "%{euid}", uid, "%{USERID}", uid, "%{TEMP}", os.TempDir()).Replace(name)
	match := cacheType.FindStringSubmatch(name)
	switch {
	case match == nil:
		return name, nil
	case strings.EqualFold(match[1], "FILE"):
		return match[2], nil
	}
	return "", fmt.Errorf("the ticket cache is of the type %s, and only FILE can be read; set KRB5CCNAME=FILE:/path and run kinit, or give --keytab", match[1])
}

// readCache returns the ticket-granting ticket that kinit has left.
func (p *profile) readCache(wanted string) (tgt ticket, err error) {
	path, err := p.cachePath()
	if err != nil {
		return tgt, err
	}
	data, err := storeurl.ReadText(path)
	if errors.Is(err, os.ErrNotExist) {
		return tgt, fmt.Errorf("there is no ticket cache at %s; run kinit, or give --keytab", path)
	} else if err != nil {
		return tgt, fmt.Errorf("read the ticket cache: %w", err)
	}
	// The versions before 3 begin as a keytab does, whose bytes would be taken for huge lengths.
	var cache credentials.CCache
	if len(data) < 2 || data[1] < 3 || !parses(cache.Unmarshal, data) {
		return tgt, fmt.Errorf("%s is not a ticket cache, or is damaged; check KRB5CCNAME, and run kinit", path)
	}
	client := principal{cache.GetClientPrincipalName().PrincipalNameString(), cache.GetClientRealm()}
	if !client.is(wanted) {
		return tgt, fmt.Errorf("the ticket cache %s is for %s, not %s; run kinit for that principal", path, client, wanted)
	}
	for _, entry := range cache.GetEntries() {
		if entry.Server.PrincipalName.Equal(ticketGranter(client.realm).parts()) && entry.EndTime.After(tgt.end) && parses(tgt.Unmarshal, string(entry.Ticket)) {
			tgt.client, tgt.key, tgt.start, tgt.end, tgt.renewable = client, entry.Key, entry.StartTime, entry.EndTime, entry.RenewTill.After(entry.EndTime)
		}
	}
	if tgt.end.IsZero() {
		return tgt, fmt.Errorf("the ticket cache %s has no ticket-granting ticket; run kinit", path)
	}
	return tgt, nil
}
