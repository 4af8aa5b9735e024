package baton_test

import (
	"testing"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
)

// handsOff returns a group that is paused so, with a active and b standing by.
func handsOff(t *testing.T, store *batontest.Store) (j *journal, a *service, group *baton.Group) {
	j, group = new(journal), store.Client().Group("g")
	a = start(t, store, j.config("a"), 0)
	start(t, store, j.config("b"), 0)
	j.expect(t, "a active")
	must(t, group.PauseHandsOff(anHour(t), "an upgrade"))
	return j, a, group
}

func TestAMemberRestartsUnderHandsOffWithNoDemotionAndNoFence(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		ctx := anHour(t)
		j, a, group := handsOff(t, store)
		_, err := group.Handover(ctx, "b")
		assertFailsWith(t, "a handover", err, "baton resume")
		assertFailsWith(t, "a cordon", group.Cordon(ctx, "a", baton.CordonOptions{}), "baton resume")
		assertFailsWith(t, "a move", group.MoveTo(ctx, batontest.NewStore(t).Client()), "baton resume")
		a.leave()
		must(t, nextOf(t, a.result))
		assertFailsWith(t, "a resume", group.Resume(ctx), "may still be active")
		elsewhere := j.config("a")
		elsewhere.Address, elsewhere.OnStandby = "another host", nil
		twin := start(t, store, elsewhere, 0)
		j.expect(t, "")
		twin.leave()

		assertPrevious(t, nextOf(t, start(t, store, j.config("a"), 0).terms), "a", false)
		j.expect(t, "a active")
		must(t, group.Resume(ctx))
		_, err = group.Handover(ctx, "")
		must(t, err)
		j.expect(t, "a standby, b active")
	})
}

func TestAnOutageUnderHandsOffDemotesNothing(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		j, a, _ := handsOff(t, store)
		store.Disconnect(a.client)
		j.expect(t, "")
		store.Reconnect(a.client)
		j.expect(t, "a active")
	})
}

func TestAResumeThatTheHolderNeverHearsOfLetsNobodyIn(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		j, a, group := handsOff(t, store)
		store.Disconnect(a.client)
		assertFailsWith(t, "a resume", group.Resume(anHour(t)), "may still be active")
		j.expect(t, "")
		store.Reconnect(a.client)
		j.expect(t, "a standby, a active")
		must(t, group.Resume(anHour(t)))
	})
}

func TestAnOperatorEndsHandsOffForAMemberThatIsGone(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		ctx := anHour(t)
		j, a, group := handsOff(t, store)
		assertFailsWith(t, "a mark on the active member", group.MarkFenced(ctx, "a"), "is active")
		a.leave()
		must(t, nextOf(t, a.result))
		must(t, group.MarkFenced(ctx, "a"))
		must(t, group.Resume(ctx))
		j.expect(t, "b active")
		start(t, store, j.config("a"), 0)
		j.expect(t, "a standby")
	})
}

func TestHandsOffIsRefusedForAMemberThatDoesNotAllowIt(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := start(t, store, baton.Config{ID: "a"}, 0)
		group := a.client.Group("g")
		assertFailsWith(t, "the pause", group.PauseHandsOff(anHour(t), ""), "cannot leave its service active")
		status, err := group.Status(anHour(t))
		if must(t, err); status.Paused {
			t.Error("the group was paused all the same")
		}
	})
}
