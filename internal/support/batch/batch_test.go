package batch

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// slowQueue doubles numbers, takes a second for each batch, and notes the batches.
func slowQueue(batches *[][]int) *Queue[int, int] {
	return &Queue[int, int]{Limit: 3, Linger: time.Hour, Run: func(ctx context.Context, requests []int) (results []int) {
		*batches = append(*batches, requests)
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return make([]int, len(requests))
		}
		for _, request := range requests {
			results = append(results, 2*request)
		}
		return results
	}}
}

func TestALoneRequestRunsAtOnceAndTheRestJoinUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var batches [][]int
		var callers sync.WaitGroup
		q, began := slowQueue(&batches), time.Now()
		for i := 1; i <= 6; i++ {
			callers.Go(func() {
				if result, err := q.Do(t.Context(), i); result != 2*i || err != nil {
					t.Errorf("%d gave %d, %v", i, result, err)
				}
			})
			synctest.Wait()
		}
		callers.Wait()
		if want := [][]int{{1}, {2, 3, 4}, {5, 6}}; !reflect.DeepEqual(batches, want) || time.Since(began) != 3*time.Second {
			t.Errorf("ran %v in %v", batches, time.Since(began))
		}
	})
}

func TestACallerThatLeavesDoesNotEndTheBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var batches [][]int
		var callers sync.WaitGroup
		q := slowQueue(&batches)
		// The second leaves before its batch begins, and the third while it runs.
		for i, limit := range []time.Duration{time.Minute, 500 * time.Millisecond, 1500 * time.Millisecond, time.Minute} {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), limit)
				defer cancel()
				result, err := q.Do(ctx, i+1)
				if stays := limit == time.Minute; stays && result != 2*(i+1) || !stays && !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("%d gave %d, %v", i+1, result, err)
				}
			})
			synctest.Wait()
		}
		callers.Wait()
		if want := [][]int{{1}, {3, 4}}; !reflect.DeepEqual(batches, want) {
			t.Errorf("ran %v", batches)
		}
	})
}
