package kvstore

import (
	"fmt"

	"github.com/baton-ha/baton/internal/store"
)

// Refused marks an error that only a person can mend.
func Refused(cause error, fix string) error {
	return fmt.Errorf("the server has %w: %w; %s", store.ErrRefused, cause, fix)
}
