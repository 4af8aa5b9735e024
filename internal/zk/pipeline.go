package zk

import (
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Each makes a request for each item, with up to limit in flight. After an error it may leave some out.
func Each[T any](limit int, items []T, request func(i int, item T) error) error {
	var next atomic.Int64
	work := func() (err error) {
		for i := int(next.Add(1)) - 1; i < len(items) && err == nil; i = int(next.Add(1)) - 1 {
			err = request(i, items[i])
		}
		return err
	}
	if min(limit, len(items)) == 1 {
		return work()
	}
	var workers errgroup.Group
	for range min(limit, len(items)) {
		workers.Go(work)
	}
	return workers.Wait()
}
