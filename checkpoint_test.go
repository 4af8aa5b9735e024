package baton_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
)

func TestStatePassesFromTermToTerm(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a, b := start(t, store, baton.Config{ID: "a"}, time.Second), start(t, store, baton.Config{ID: "b"}, 0)
		first, ctx := <-a.terms, t.Context()
		if _, err := first.Get(ctx, "offset"); !errors.Is(err, baton.ErrNoValue) {
			t.Errorf("a key that was never set: %v", err)
		}
		store.Handover("g")
		<-first.ctx.Done()
		if err := errors.Join(first.Set(ctx, "offset", []byte("\xff\x00")), first.Set(ctx, "empty", nil), first.Delete(ctx, "absent")); err != nil {
			t.Fatalf("writes during the drain: %v", err)
		}
		second := <-b.terms
		for _, err := range []error{first.Set(ctx, "offset", nil), first.Delete(ctx, "offset"), a.Term().Set(ctx, "offset", nil)} {
			if !errors.Is(err, baton.ErrTermLost) {
				t.Errorf("a write after the release: %v", err)
			}
		}
		for _, get := range []func(context.Context, string) ([]byte, error){second.Get, a.Group().Get} {
			for key, want := range map[string]string{"offset": "\xff\x00", "empty": ""} {
				if value, err := get(ctx, key); err != nil || string(value) != want {
					t.Errorf("%s is %q, %v", key, value, err)
				}
			}
		}
	})
}

func TestSetOutlastsAShortOutageOnly(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := start(t, store, baton.Config{ID: "a"}, 0)
		term := <-a.terms
		store.Disconnect(a.client)
		time.AfterFunc(lease/4, func() { store.Reconnect(a.client) })
		if err := term.Set(t.Context(), "k", nil); err != nil {
			t.Errorf("through a short outage: %v", err)
		}
		store.Disconnect(a.client)
		hurried, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := term.Set(hurried, "k", nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("past the caller's deadline: %v", err)
		}
		if err := term.Set(t.Context(), "k", nil); !errors.Is(err, baton.ErrTermLost) {
			t.Errorf("through a long outage: %v", err)
		}
	})
}

func TestTheLimitsOfState(t *testing.T) {
	ctx, term, _ := batontest.Term(t)
	for i := range 1000 {
		if err := term.Set(ctx, fmt.Sprint("k", i), nil); err != nil {
			t.Fatal(err)
		}
	}
	for want, err := range map[string]error{
		"1000 keys":    term.Set(ctx, "one-more", nil),
		"within 65536": term.Set(ctx, "k0", make([]byte, 64<<10+1)),
		"not valid":    term.Set(ctx, "../lease", nil),
		"1 to 100":     term.Set(ctx, strings.Repeat("k", 101), nil),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q in it", err, want)
		}
	}
	if err := errors.Join(term.Set(ctx, "k0", make([]byte, 64<<10)), term.Delete(ctx, "k1"), term.Set(ctx, "one-more", nil)); err != nil {
		t.Error(err)
	}
}
