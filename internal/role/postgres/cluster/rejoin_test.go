package cluster

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestHowAFolderRejoins(t *testing.T) {
	history, err := ParseHistory(3, "1\t0/64\tno recovery target specified\r\n\n# a note\n2\t0/C8\tno recovery target specified\n")
	if err != nil {
		t.Fatal(err)
	}
	primary := Log{History: history, Timeline: 3, Oldest: 150, End: 300}
	second := History{2, []Switch{{1, 100}}}
	for name, test := range map[string]struct {
		lossy    bool
		followed int64
		own      Log
		want     Rejoin
	}{
		"up to the switch":             {false, 10, Log{History: second, Timeline: 2, End: 200}, Follow},
		"past the switch":              {false, 10, Log{History: second, Timeline: 2, End: 201}, Rewind},
		"up to a lossy switch":         {true, 10, Log{History: second, Timeline: 2, End: 200}, Follow},
		"past a lossy switch":          {true, 10, Log{History: second, Timeline: 2, End: 201}, CloneAndKeep},
		"behind the primary's log":     {false, 10, Log{History: second, Timeline: 2, End: 149}, Clone},
		"diverged before that log":     {false, 10, Log{History: History{Timeline: 1}, Timeline: 1, End: 160}, Clone},
		"a twin of the timeline":       {true, 10, Log{History: history, Timeline: 3, End: 250}, CloneAndKeep},
		"of an unknown descent":        {false, 15, Log{History: second, Timeline: 2, End: 200}, CloneAndKeep},
		"ahead on the same timeline":   {false, 20, Log{History: history, Timeline: 3, End: 301}, CloneAndKeep},
		"behind on the same timeline":  {true, 20, Log{History: history, Timeline: 3, End: 250}, Follow},
		"with another second timeline": {false, 0, Log{History: History{2, []Switch{{1, 90}}}, Timeline: 2, End: 180}, CloneAndKeep},
	} {
		state := healthy()
		state.Promotions = append(state.Promotions, Promotion{Term: 20, Lossy: test.lossy, From: 2})
		if got := state.Rejoin(test.followed, test.own, primary); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

// folder is a server's data as a list of commits, each with the timeline that it was written on.
type folder struct {
	Peer
	commits  []commit
	history  History
	followed int64
}

type commit struct {
	id       int
	timeline uint32
}

func (f *folder) log() Log {
	return Log{History: f.history, Timeline: f.history.Timeline, End: LSN(len(f.commits))}
}

// Random promotions, most of them with an accepted loss, give many timelines the same number and the same history.
func TestNoAcknowledgedCommitIsDestroyedAndNoDivergedFolderFollows(t *testing.T) {
	ways := make(map[Rejoin]int)
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		var folders []*folder
		for _, id := range []string{"a", "b", "c", "d"} {
			folders = append(folders, &folder{Peer: peer(id), history: History{2, []Switch{{1, 0}}}, followed: 10})
		}
		state, primary := healthy(), folders[0]
		state.Sync, state.Reading = Server{}, Reading{}
		acknowledged := make(map[commit]bool)
		for step := range 60 {
			switch f := folders[random.IntN(len(folders))]; random.IntN(3) {
			case 0:
				written := commit{step, primary.history.Timeline}
				primary.commits = append(slices.Clip(primary.commits), written)
				// Without the standby it is acknowledged only if there is none.
				if f != primary && f.Server() == state.Sync {
					f.commits = primary.commits
				}
				for _, c := range primary.commits {
					acknowledged[c] = acknowledged[c] || state.Sync == Server{} || f != primary && f.Server() == state.Sync
				}
			case 1:
				if f == primary {
					continue
				}
				way := state.Rejoin(f.followed, f.log(), primary.log())
				ways[way]++
				for i, c := range f.commits {
					if lacks := i >= len(primary.commits) || primary.commits[i] != c; lacks && (way == Follow || way != CloneAndKeep && acknowledged[c]) {
						t.Fatalf("seed %d: %s has %v, which the primary lacks, but rejoins by way %d", seed, f.ID, c, way)
					}
				}
				f.commits, f.history, f.followed, state.Sync = primary.commits, primary.history, state.Promotion(), f.Server()
			case 2:
				f.Timeline = f.history.Timeline
				c := Candidate{Self: f.Peer, Followed: f.followed, Position: LSN(len(f.commits)), Stored: Stored{State: state, Consent: &Consent{Server: f.Server(), Version: state.Version}}}
				verdict, refusal := c.Decide()
				if refusal != nil {
					t.Fatalf("seed %d: %v", seed, refusal)
				}
				state, primary = c.Succeed(verdict, 0, false), f
				f.followed, f.history = state.Promotion(), History{f.Timeline + 1, append(slices.Clip(f.history.Switches), Switch{f.Timeline, c.Position})}
			}
		}
	}
	if ways[Follow] == 0 || ways[Rewind] == 0 || ways[CloneAndKeep] == 0 {
		t.Errorf("the histories have tried only %v", ways)
	}
}
