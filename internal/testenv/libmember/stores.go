//go:build linux && bench

package main

import (
	_ "github.com/baton-ha/baton/stores/etcd"
	_ "github.com/baton-ha/baton/stores/kubernetes"
	_ "github.com/baton-ha/baton/stores/mysql"
	_ "github.com/baton-ha/baton/stores/postgres"
	_ "github.com/baton-ha/baton/stores/redis"
)
