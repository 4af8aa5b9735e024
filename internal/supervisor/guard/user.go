//go:build linux || darwin

package guard

import (
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// FindUser checks that a job can run as a user, and reports whether that is another than baton's.
func FindUser(name string) (account *user.User, other bool, err error) {
	if account, err = user.Lookup(name); err != nil {
		return nil, false, fmt.Errorf("there is no user %.40q; name an account of this host", name)
	}
	if other = account.Uid != strconv.Itoa(os.Geteuid()); other && os.Geteuid() != 0 {
		return nil, false, fmt.Errorf("only root can run a job as %s; run baton as root or as that user", name)
	}
	return account, other, nil
}

// credential returns nil for no user.
func credential(name string) (*syscall.Credential, error) {
	if name == "" {
		return nil, nil //nolint:nilnil // Nil is the kernel's word for no change.
	}
	account, _, err := FindUser(name)
	if err != nil {
		return nil, err
	}
	groups, err := account.GroupIds()
	if err != nil {
		return nil, fmt.Errorf("find the groups of %s: %w", name, err)
	}
	var ids []uint32
	for _, text := range append([]string{account.Uid, account.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("read the IDs of %s: %w", name, err)
		}
		ids = append(ids, uint32(id))
	}
	return &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}, nil
}

// inheritance is the environment that a job starts from. Root's may hold secrets.
func inheritance(job *Job) []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return job.User != "" && name != "PATH" && name != "LANG" && name != "TZ"
	})
}
