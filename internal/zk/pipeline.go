package zk

import (
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Each makes a request for each item, with up to limit in flight. After an error it may leave some out.
func Each[T any](limit int, items []T, request func(i int, item T) error) error {
	var workers errgroup.Group
	var next atomic.Int64
	for range min(limit, len(items)) {
		workers.Go(func() (err error) {
			for i := int(next.Add(1)) - 1; i < len(items) && err == nil; i = int(next.Add(1)) - 1 {
				err = request(i, items[i])
			}
			return err
		})
	}
	return workers.Wait()
}
