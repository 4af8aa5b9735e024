//go:build linux || darwin

// Command baton keeps exactly one of several copies of a service active.
package main

import (
	"os"

	"github.com/baton-ha/baton/internal/cli"
	"github.com/baton-ha/baton/internal/support/secrets"
	_ "github.com/baton-ha/baton/kerberos"
	_ "github.com/baton-ha/baton/stores/etcd"
	_ "github.com/baton-ha/baton/stores/kubernetes"
	_ "github.com/baton-ha/baton/stores/mysql"
	_ "github.com/baton-ha/baton/stores/postgres"
	_ "github.com/baton-ha/baton/stores/redis"
)

func main() {
	secrets.Redact()
	os.Exit(cli.Main(os.Args))
}
