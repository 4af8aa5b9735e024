package batontest_test

import (
	"context"
	"errors"
	"testing"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
)

func TestTerm(t *testing.T) {
	ctx, term, lose := batontest.Term(t)
	if term.Check() != nil || ctx.Err() != nil || term.Token() <= 0 {
		t.Fatalf("a new term: check %v, context %v, token %d", term.Check(), ctx.Err(), term.Token())
	}
	lose()
	if !errors.Is(term.Check(), baton.ErrTermLost) || !errors.Is(context.Cause(ctx), baton.ErrTermLost) {
		t.Fatalf("a lost term: check %v, cause %v", term.Check(), context.Cause(ctx))
	}
}
