//go:build linux || darwin

package server

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

func (s *Server) hbaFile(settings Settings) string {
	if path := settings["hba_file"].Value; path != "" {
		return beside(filepath.Join(s.Dir, "pg_hba.conf"), path)
	}
	return filepath.Join(s.Dir, "pg_hba.conf")
}

// admitPeers lets members log in with the password. The lines come last, so the user's own overrule them.
func (s *Server) admitPeers(settings Settings) error {
	err := appendLines(s.hbaFile(settings), "host postgres postgres all scram-sha-256", "host replication postgres all scram-sha-256")
	if errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return nil // The file is managed elsewhere, and may well admit them.
	}
	return err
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

// trustsNetwork reports whether a line lets in another host without a password.
func trustsNetwork(fields []string) bool {
	const addressField = 3
	if len(fields) < addressField+2 || !strings.HasPrefix(fields[0], "host") {
		return false
	}
	address, method := fields[addressField], fields[addressField+1]
	if mask, err := netip.ParseAddr(method); err == nil && len(fields) > addressField+2 {
		bits, _ := net.IPMask(mask.AsSlice()).Size()
		address, method = fmt.Sprint(address, "/", bits), fields[addressField+2]
	}
	network, err := netip.ParsePrefix(address)
	loopback := err == nil && network.Masked().Addr().IsLoopback() && network.Bits() >= 8
	return method == "trust" && !loopback && address != "localhost" && address != "samehost"
}

// checkHBA returns a Refusal for a line that trusts the network.
func checkHBA(path string, depth int) error {
	text, err := os.ReadFile(path)
	if err != nil || depth > maxNesting {
		return err
	}
	var joined string
	for i, line := range strings.Split(string(text), "\n") {
		if start, continued := strings.CutSuffix(strings.TrimRight(line, "\r"), `\`); continued {
			joined += start
			continue
		}
		fields := hbaFields(joined + line)
		if joined = ""; trustsNetwork(fields) {
			return Refusal(fmt.Sprintf("line %d of %s has trust for a network address, which lets anyone there in as any user; use scram-sha-256", i+1, path))
		}
		if len(fields) != 2 || !strings.HasPrefix(fields[0], "include") {
			continue
		}
		files, err := included(fields[0], beside(path, fields[1]))
		for _, file := range files {
			err = errors.Join(err, checkHBA(file, depth+1))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
