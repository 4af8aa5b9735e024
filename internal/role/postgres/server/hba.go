//go:build linux || darwin

package server

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

func (s *Server) hbaFile(settings Settings) string {
	if path := settings["hba_file"].Value; path != "" {
		return beside(filepath.Join(s.Dir, "pg_hba.conf"), path)
	}
	return filepath.Join(s.Dir, "pg_hba.conf")
}

// admitPeers lets members log in with the password, unless the user has said from where they may.
// The lines come last, so the user's own overrule them.
func (s *Server) admitPeers(settings Settings) error {
	path := s.hbaFile(settings)
	lines, err := networkLines(path, 0)
	if err != nil {
		return err
	}
	var missing []string
	for _, database := range []string{"postgres", "replication"} {
		if !slices.ContainsFunc(lines, func(l hbaLine) bool { return l.admits(database) }) {
			missing = append(missing, "host "+database+" postgres all scram-sha-256")
		}
	}
	if err := appendLines(path, missing...); !errors.Is(err, os.ErrPermission) && !errors.Is(err, syscall.EROFS) {
		return err
	}
	return nil // The file is managed elsewhere, and may well admit them.
}

// hbaFields splits a line as the server does: a list with commas is one field, and quotes hide spaces and '#'.
func hbaFields(line string) (fields []string) {
	var field strings.Builder
	quoted := false
	for _, r := range line + " " {
		switch {
		case r == '"':
			quoted = !quoted
		case quoted || r > ' ' && r != '#':
			field.WriteRune(r)
		case r != '#' && strings.HasSuffix(field.String(), ","):
		default:
			if field.Len() > 0 {
				fields = append(fields, field.String())
			}
			if field.Reset(); r == '#' {
				return fields
			}
		}
	}
	return fields
}

// hbaLine is one that applies to other hosts.
type hbaLine struct {
	place            string
	databases, users []string
	method           string
}

// admits reports whether the line lets the user postgres into a database, or into replication.
func (l hbaLine) admits(database string) bool {
	return l.method != "reject" && (slices.Contains(l.users, "postgres") || slices.Contains(l.users, "all")) &&
		(slices.Contains(l.databases, database) || database != "replication" && slices.Contains(l.databases, "all"))
}

// networkLine reports false unless the fields apply to other hosts.
func networkLine(fields []string) (hbaLine, bool) {
	const addressField = 3
	if len(fields) < addressField+2 || !strings.HasPrefix(fields[0], "host") {
		return hbaLine{}, false
	}
	address, method := fields[addressField], fields[addressField+1]
	if mask, err := netip.ParseAddr(method); err == nil && len(fields) > addressField+2 {
		bits, _ := net.IPMask(mask.AsSlice()).Size()
		address, method = fmt.Sprint(address, "/", bits), fields[addressField+2]
	}
	network, err := netip.ParsePrefix(address)
	loopback := err == nil && network.Masked().Addr().IsLoopback() && network.Bits() >= 8
	line := hbaLine{databases: strings.Split(fields[1], ","), users: strings.Split(fields[2], ","), method: method}
	return line, !loopback && address != "localhost" && address != "samehost"
}

// networkLines returns those of a file, and of the files that it includes.
func networkLines(path string, depth int) (lines []hbaLine, err error) {
	text, err := os.ReadFile(path)
	if err != nil || depth > maxNesting {
		return nil, err
	}
	var joined string
	for i, raw := range strings.Split(string(text), "\n") {
		if start, continued := strings.CutSuffix(strings.TrimRight(raw, "\r"), `\`); continued {
			joined += start
			continue
		}
		fields := hbaFields(joined + raw)
		joined = ""
		if line, ok := networkLine(fields); ok {
			line.place = fmt.Sprintf("line %d of %s", i+1, path)
			lines = append(lines, line)
		} else if len(fields) == 2 && strings.HasPrefix(fields[0], "include") {
			files, err := included(fields[0], beside(path, fields[1]))
			for _, file := range files {
				more, failure := networkLines(file, depth+1)
				lines, err = append(lines, more...), errors.Join(err, failure)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return lines, nil
}

// checkHBA returns a Refusal for a line that trusts the network.
func checkHBA(path string) error {
	lines, err := networkLines(path, 0)
	if i := slices.IndexFunc(lines, func(l hbaLine) bool { return l.method == "trust" }); i >= 0 {
		return Refusal(lines[i].place + " has trust for a network address, which lets anyone there in without a password; use scram-sha-256")
	}
	return err
}
