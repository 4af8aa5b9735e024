package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/baton-ha/baton/internal/store/storeurl"
)

// maxFiles ends a loop of includes.
const maxFiles = 1000

// profile is what the krb5.conf files say. The library's reader skips includes, keeps only the
// last of two sections with one name, and fails at values that MIT's tools take.
type profile struct {
	// values are by their path: the section, any subsections, and the key, with a line break between them.
	values map[string][]string
	files  int
}

// readProfile does without a missing /etc/krb5.conf, since DNS may name the KDCs.
func readProfile() (*profile, error) {
	p, named := &profile{values: make(map[string][]string)}, strings.TrimSpace(os.Getenv("KRB5_CONFIG"))
	var missing error
	for _, path := range filepath.SplitList(cmp.Or(named, "/etc/krb5.conf")) {
		before := p.files
		if err := p.read(path); errors.Is(err, fs.ErrNotExist) && p.files == before {
			missing = err
		} else if err != nil {
			return nil, fmt.Errorf("read the Kerberos settings: %w", err)
		}
	}
	if p.files == 0 && named != "" {
		return nil, fmt.Errorf("read KRB5_CONFIG: %w", missing)
	}
	return p, nil
}

var (
	includeLine  = regexp.MustCompile(`^(include|includedir)\s+([^=\s].*)`)
	includedName = regexp.MustCompile(`^([\w-]+|[^.].*\.conf)$`)
	comment      = regexp.MustCompile(`(^|\s)[#;].*`)
)

func (p *profile) read(path string) error {
	text, err := storeurl.ReadText(path)
	if err != nil {
		return err
	}
	if p.files++; p.files > maxFiles {
		return fmt.Errorf("%s is among more than %d included files; check that none includes itself", path, maxFiles)
	} else if strings.Contains(text, "\x00") {
		return fmt.Errorf("%s is not UTF-8 text; check the path, or save it as UTF-8", path)
	}
	var within []string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(comment.ReplaceAllString(line, ""))
		key, value, isSetting := strings.Cut(line, "=")
		key, value = strings.Trim(key, " \t*"), strings.TrimSpace(value)
		switch include := includeLine.FindStringSubmatch(line); {
		case include != nil:
			if err := p.include(include[2], include[1] == "includedir"); err != nil {
				return err
			}
		case strings.HasPrefix(line, "["):
			within = []string{strings.Trim(line, "[]* \t")}
		case strings.HasPrefix(line, "}") && len(within) > 1:
			within = within[:len(within)-1]
		case isSetting && (value == "{" || value == ""): // The brace may be on the next line.
			if value == "{" || len(within) == 1 && strings.EqualFold(within[0], "realms") {
				within = append(within, key)
			}
		case isSetting:
			name := pathOf(append(within, key)...)
			p.values[name] = append(p.values[name], strings.Trim(value, `"`))
		}
	}
	return nil
}

func (p *profile) include(path string, folder bool) error {
	if !folder {
		return p.read(path)
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if err == nil && !entry.IsDir() && includedName.MatchString(entry.Name()) {
			err = p.read(filepath.Join(path, entry.Name()))
		}
	}
	return err
}

func pathOf(names ...string) string { return strings.ToLower(strings.Join(names, "\n")) }

// get returns the first value, which is the one that counts.
func (p *profile) get(names ...string) string { return cmp.Or(p.values[pathOf(names...)]...) }

// realmOf returns nothing for a host that [domain_realm] does not cover.
func (p *profile) realmOf(host string) string {
	for i := range host {
		if i > 0 && host[i] != '.' && host[i-1] != '.' {
			continue
		}
		if realm := p.get("domain_realm", host[i:]); realm != "" {
			return realm
		}
	}
	return ""
}
