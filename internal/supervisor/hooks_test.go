//go:build linux || darwin

package supervisor

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

// TestMain lets the test binary be its own guard.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != guard.Argument {
		m.Run()
	} else if err := guard.Main(os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

// A member may win another term before the election hears that its demotion has failed.
func TestARetriedStandbyHookIsToldOfItsOwnTermAfterALaterOne(t *testing.T) {
	group, told := batontest.NewStore(t).Client().Group("billing"), filepath.Join(t.TempDir(), "told")
	s, err := New(group, Config{
		Member: baton.Config{ID: "a", StopTimeout: time.Second}, Env: os.Environ(),
		Hooks: guard.Hooks{OnStandby: "echo $BATON_ID $BATON_TOKEN $BATON_PREVIOUS_CLEAN >>" + told + "; exit 1", Timeout: time.Minute},
	})
	if err != nil {
		t.Fatal(err)
	}
	demote := func(term *baton.Term) {
		if err := s.RunHook(term, guard.StepStandby, nil); err == nil || err.Error() != "it exited with code 1" {
			t.Errorf("the hook's error is %v", err)
		}
	}
	_, err = s.run(t.Context(), func(ctx context.Context) error {
		// The test plays the member. Only the first term gets as far as a promotion.
		var promoted *baton.Term
		for range 2 {
			err := group.Lock(ctx, baton.LockConfig{Lease: time.Minute}, func(_ context.Context, term *baton.Term) error {
				if s.announce(term); promoted == nil {
					promoted = term
					demote(term)
				}
				_ = s.endTerm(term, baton.Outcome{})
				return nil
			})
			if err != nil {
				return err
			}
		}
		demote(promoted)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(told)
	if lines := strings.Split(string(text), "\n"); len(lines) != 3 || len(strings.Fields(lines[0])) != 3 || lines[1] != lines[0] {
		t.Errorf("the hook and its retry were told %q", text)
	}
}
