package store

import (
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/baton-ha/baton/internal/format"
)

var (
	// ErrConflict means that a swap was refused and changed nothing.
	ErrConflict = errors.New("the record has changed")
	// ErrRefused marks a call that the store will refuse until someone changes
	// its settings or ours.
	ErrRefused = errors.New("refused")
	// ErrFenced means that a write was refused because its term does not hold the record.
	ErrFenced = errors.New("the store has refused the write, because the term is released or superseded")
	// ErrBusy means that a call was not sent, because too many were ahead of it.
	ErrBusy = errors.New("this client has too many calls under way")
	// ErrClosed means that the store was closed by its user.
	ErrClosed = errors.New("the client is closed")
)

// Permanent reports whether trying again is useless until a person steps in.
func Permanent(err error) bool {
	return errors.Is(err, format.ErrUnreadable) || errors.Is(err, ErrRefused) || errors.Is(err, ErrClosed)
}

// ExplainTLS marks a certificate that cannot be trusted, and passes on any other error.
func ExplainTLS(err error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the server's certificate is %w: %w; check the CA and the server's name", ErrRefused, untrusted.Err)
	}
	return err
}
