package queue

import (
	"context"
	"sync"

	"github.com/baton-ha/baton/internal/zk"
)

// padEvery bounds the mean size of our transactions, and with it a server's commit log to 47 MiB.
const padEvery = 32 << 10

// commitPadded sends an empty transaction beside the steps for each padEvery of them.
//
// A server keeps its last 500 transactions in memory, three times over and whatever their size,
// and no setting lowers that. Smaller batches would not do: 500 of the largest result take 250 MiB.
func commitPadded(ctx context.Context, conn *zk.Conn, steps []zk.Op) ([]zk.Result, error) {
	// A caller that has its answer may end ctx, or exit, before they are all sent.
	var padding sync.WaitGroup
	defer padding.Wait()
	for range conn.Size(steps...) / padEvery {
		padding.Go(func() { _ = conn.Touch(ctx) }) // A failure that matters is the commit's too.
	}
	return conn.Commit(ctx, steps...)
}
