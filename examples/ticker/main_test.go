package main

import (
	"errors"
	"testing"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
)

func TestTickDoesNothingUnderALostTerm(t *testing.T) {
	ctx, term, lose := batontest.Term(t)
	lose()
	if err := tick(ctx, term); !errors.Is(err, baton.ErrTermLost) {
		t.Fatalf("tick returned %v", err)
	}
}
