package storeurl

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
)

const maxSecretFile = 4 << 20

// Settings are all that it takes to reach a store, as plain data that can be
// passed to another process.
type Settings struct {
	URL            string
	User, Password string
	// TLS is implied by any of the four fields below it.
	TLS                       bool
	CAFile, CertFile, KeyFile string
	ServerName                string
	FollowConfig, ReadOnly    bool
	Servers                   []string
	SASL                      SASL
	ACL                       []string
}

// HasSecret reports whether a process that uses the settings holds a password, a key or a ticket.
func (s Settings) HasSecret() bool {
	scheme, _, _ := Scheme(s.URL)
	return scheme == Kubernetes || s.Password != "" || s.KeyFile != "" || s.SASL != SASL{} || WithoutSecrets(s.URL) != s.URL
}

// Options loads all that is not in the URL.
func (s Settings) Options(logger *slog.Logger) (Options, error) {
	config, err := s.TLSConfig()
	return Options{
		Logger: logger, User: s.User, Password: s.Password, TLS: config, SASL: s.SASL, ACL: s.ACL,
		FollowConfig: s.FollowConfig, ReadOnly: s.ReadOnly, Servers: s.Servers,
	}, err
}

// TLSConfig loads the certificates. It returns nil for plain TCP.
func (s Settings) TLSConfig() (*tls.Config, error) {
	if !s.TLS && s.CAFile+s.CertFile+s.KeyFile+s.ServerName == "" {
		return nil, nil
	}
	config := &tls.Config{ServerName: s.ServerName}
	if s.CAFile != "" {
		authorities, err := ReadText(s.CAFile)
		if err != nil {
			return nil, fmt.Errorf("read the CA certificates: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(authorities)) {
			return nil, fmt.Errorf("%s holds no PEM certificate; export one from a Java trust store with keytool -exportcert -rfc", s.CAFile)
		}
	}
	if s.CertFile == "" && s.KeyFile == "" {
		return config, nil
	}
	// The files are read for each connection, so a renewed certificate needs no restart.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return s.clientCertificate() }
	_, err := s.clientCertificate()
	return config, err
}

func (s Settings) clientCertificate() (*tls.Certificate, error) {
	if s.CertFile == "" || s.KeyFile == "" {
		return nil, errors.New("a client certificate needs both --tls-cert and --tls-key; they may name the same file")
	}
	certificate, certErr := ReadText(s.CertFile)
	key, keyErr := ReadText(s.KeyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, fmt.Errorf("read the client certificate: %w", err)
	}
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err != nil {
		return nil, fmt.Errorf("%s and %s are not a certificate and its key: %w; give both as PEM, the key unencrypted", s.CertFile, s.KeyFile, err)
	}
	return &pair, nil
}

// ReadText reads a small file of settings, without any byte order mark.
func ReadText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("%w; check the path and its permissions", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSecretFile+1))
	if len(data) > maxSecretFile {
		err = fmt.Errorf("%s is larger than %d MiB; check the path", path, maxSecretFile>>20)
	}
	return strings.TrimPrefix(string(data), "\ufeff"), err
}

// ParseCredentials reads "user:password", whose user Redis may do without. Its errors do not quote the text.
func ParseCredentials(text string) (user, password string, err error) {
	text = strings.TrimSpace(text)
	user, password, _ = strings.Cut(text, ":")
	switch {
	case strings.Contains(text, "\x00"):
		return "", "", errors.New("it is not UTF-8 text; save it as UTF-8")
	case strings.ContainsAny(text, "\r\n"):
		return "", "", errors.New("it has more than one line; keep only user:password")
	case password == "":
		return "", "", errors.New("it is not user:password; write both, with a colon between them")
	case user != strings.TrimSpace(user) || password != strings.TrimSpace(password):
		return "", "", errors.New("it has a space beside the colon; remove it")
	}
	return user, password, nil
}
