// Package mysql lets [github.com/baton-ha/baton.Open] use mysql://, for MySQL and MariaDB:
//
//	import _ "github.com/baton-ha/baton/stores/mysql"
package mysql

import (
	"github.com/baton-ha/baton/internal/store/mysqlstore"
	"github.com/baton-ha/baton/internal/stores"
)

func init() { stores.Register("mysql", mysqlstore.Open) }
