//go:build linux || darwin

// Command baton keeps exactly one of several copies of a service active.
package main

import (
	"os"

	"github.com/baton-ha/baton/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args)) }
