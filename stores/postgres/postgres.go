// Package postgres lets [github.com/baton-ha/baton.Open] use postgres://:
//
//	import _ "github.com/baton-ha/baton/stores/postgres"
package postgres

import (
	"github.com/baton-ha/baton/internal/store/pgstore"
	"github.com/baton-ha/baton/internal/stores"
)

func init() { stores.Register("postgres", pgstore.Open) }
