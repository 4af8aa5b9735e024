// Package redis lets [github.com/baton-ha/baton.Open] use redis://, rediss:// and redis+sentinel://:
//
//	import _ "github.com/baton-ha/baton/stores/redis"
package redis

import (
	"github.com/baton-ha/baton/internal/store/redisstore"
	"github.com/baton-ha/baton/internal/stores"
)

func init() {
	for _, scheme := range []string{redisstore.Plain, redisstore.Secure, redisstore.Sentinel} {
		stores.Register(scheme, redisstore.Opener(scheme))
	}
}
