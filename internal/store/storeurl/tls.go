package storeurl

import (
	"crypto/tls"
	"net"
)

// TLSFor returns config as it applies to one server, which is given as host:port.
func TLSFor(config *tls.Config, server string) *tls.Config {
	config = config.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(server)
	}
	return config
}
