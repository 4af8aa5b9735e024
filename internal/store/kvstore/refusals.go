package kvstore

import (
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/baton-ha/baton/internal/store"
)

// Refused marks an error that only a person can mend.
func Refused(cause error, fix string) error {
	return fmt.Errorf("the server has %w: %w; %s", store.ErrRefused, cause, fix)
}

// ExplainTLS marks a certificate that cannot be trusted, and passes on any other error.
func ExplainTLS(err error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the server's certificate is %w: %w; check the CA and the server's name", store.ErrRefused, untrusted.Err)
	}
	return err
}
