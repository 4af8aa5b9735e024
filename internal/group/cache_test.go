package group

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/memstore"
)

// tapped counts full listings and watches, and can list the last two members in the other order.
type tapped struct {
	store.Driver
	listings atomic.Int64
	watches  atomic.Int64
	swapLast atomic.Bool
	delay    time.Duration
}

func (d *tapped) Members(ctx context.Context, group string, query store.MemberQuery) (store.Members, error) {
	if query.Watch {
		d.watches.Add(1)
	}
	found, err := d.Driver.Members(ctx, group, query)
	if list := found.Registrations; query.Only == nil {
		time.Sleep(d.delay)
		if d.listings.Add(1); d.swapLast.Load() {
			slices.Reverse(list[len(list)-2:])
		}
	}
	return found, err
}

// crowd is a group with a long list.
type crowd struct {
	*testing.T
	driver       *tapped
	ours, theirs *Client
}

func inCrowd(t *testing.T, test func(crowd)) {
	synctest.Test(t, func(t *testing.T) {
		server := memstore.NewServer(func() time.Duration { return 0 })
		c := crowd{T: t, driver: &tapped{Driver: server.Connect()}, theirs: New(server.Connect())}
		c.ours = New(c.driver)
		for i := range 2 * longList {
			c.join(c.ours, fmt.Sprint("p", i), nil)
		}
		test(c)
	})
}

func (c crowd) must(err error) {
	if c.Helper(); err != nil {
		c.Fatal(err)
	}
}

func (c crowd) join(client *Client, process string, notify func(format.Change)) (*Handle, format.Registration) {
	h := client.Group("g", Options{Lease: time.Second, Notify: notify})
	registered, err := h.Register(c.Context(), format.Member{ID: process, Process: process, Lease: 1000})
	c.must(err)
	return h, registered.Registration
}

// follow lists the candidates again after each notification, as a member at the front does.
func (c crowd) follow(process string) (length *atomic.Int64) {
	length, changed := new(atomic.Int64), make(chan struct{}, 100)
	h, _ := c.join(c.ours, process, func(format.Change) { changed <- struct{}{} })
	go func() {
		for c.Context().Err() == nil {
			list, _ := h.Candidates(c.Context(), true)
			length.Store(int64(len(list)))
			select {
			case <-changed:
			case <-c.Context().Done():
			}
		}
	}()
	return length
}

func TestALongListIsFollowedButNotPolled(t *testing.T) {
	inCrowd(t, func(c crowd) {
		lengths := []*atomic.Int64{c.follow("a"), c.follow("b"), c.follow("c")}
		time.Sleep(time.Minute)
		for i := range 20 {
			c.join(c.theirs, fmt.Sprint("q", i), nil)
			synctest.Wait()
		}
		time.Sleep(maxKeep)
		for _, length := range lengths {
			if want := int64(2*longList + 23); length.Load() != want {
				c.Errorf("a follower sees %d members, not %d", length.Load(), want)
			}
		}
		if time.Sleep(time.Hour); c.driver.listings.Load() > 10 {
			c.Errorf("the list was read %d times", c.driver.listings.Load())
		}
	})
}

func TestAMemberAtTheBackLeavesNoWatchOnTheFront(t *testing.T) {
	inCrowd(t, func(c crowd) {
		driver := &tapped{Driver: c.theirs.Driver()}
		h, _ := c.join(New(driver), "last", func(format.Change) {})
		for _, watch := range []bool{false, false, true} {
			_, err := h.Candidates(c.Context(), watch)
			c.must(err)
		}
		if listings, watches := driver.listings.Load(), driver.watches.Load(); listings != 1 || watches != 0 {
			c.Errorf("%d listings and %d watches, not one and none", listings, watches)
		}
	})
}

func TestAMemberAtTheFrontLeavesNoWatchOnThoseBehind(t *testing.T) {
	inCrowd(t, func(c crowd) {
		driver := &tapped{Driver: c.theirs.Driver()}
		h := New(driver).Group("g", Options{Lease: time.Second, Notify: func(format.Change) {}})
		_, err := h.Register(c.Context(), format.Member{ID: "first", Process: "first", Lease: 1000, Priority: 1})
		c.must(err)
		for range 2 {
			_, err := h.Candidates(c.Context(), true)
			c.must(err)
		}
		if watches := driver.watches.Load(); watches != 1 {
			c.Errorf("%d watches, and not the listing's alone", watches)
		}
	})
}

func TestAMemberThatWatchesOneBehindItIsWoken(t *testing.T) {
	inCrowd(t, func(c crowd) {
		var woken atomic.Bool
		_, other := c.join(c.ours, "other", nil)
		h, own := c.join(c.ours, "own", func(format.Change) { woken.Store(true) })
		_, err := h.Watch(c.Context(), format.Targets{Registrations: []format.Registration{other, own}})
		c.must(err)
		for _, behind := range []bool{false, true} {
			c.driver.swapLast.Store(behind)
			time.Sleep(maxKeep)
			_, err = c.ours.Group("g", Options{}).Candidates(c.Context(), false)
			if c.must(err); woken.Load() != behind {
				c.Errorf("woken is %v, while behind is %v", woken.Load(), behind)
			}
		}
	})
}

func TestCallsDuringASlowListingDoNotKeepItGoing(t *testing.T) {
	inCrowd(t, func(c crowd) {
		c.driver.delay = 10 * time.Millisecond
		var calls sync.WaitGroup
		for range 50 {
			calls.Go(func() { _, _ = c.ours.Group("g", Options{}).Candidates(c.Context(), false) })
			time.Sleep(time.Millisecond)
		}
		if calls.Wait(); c.driver.listings.Load() != 2 {
			c.Errorf("the list was read %d times", c.driver.listings.Load())
		}
	})
}
