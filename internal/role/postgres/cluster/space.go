package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-ha/baton"
)

// SpaceName is that of the group's space for PostgreSQL.
const SpaceName = "postgres"

// Each version of the state has a key of its own. A write that was given up may still land later in
// its term, and under one key it could bring back a synchronous standby that the primary has dropped.
const statePrefix, rollCallKey, consentKey = "state-", "roll-call", "accept-loss"

// ErrUnreadable means that the stored state is damaged, or of a later release.
var ErrUnreadable = baton.PublicError("the group's PostgreSQL state in the store cannot be read; if a newer baton wrote it, upgrade this one")

// Consent is an operator's word that a server may be promoted although commits may be lost.
type Consent struct {
	Server Server `json:"server"`
	// Version is the newest that the operator saw. Any newer one voids the consent.
	Version Version    `json:"version"`
	Note    baton.Note `json:"note"`
}

// Stored is all that the space holds. Any of it may be missing.
type Stored struct {
	State   *State
	Consent *Consent
	// RollCall is a random text that each member repeats in its profile, to show that this is fresh.
	RollCall string
}

// versions returns those among the keys, oldest first.
func versions(keys []string) (found []Version) {
	for _, key := range keys {
		if text, isState := strings.CutPrefix(key, statePrefix); isState {
			if version, ok := ParseVersion(text); ok {
				found = append(found, version)
			}
		}
	}
	slices.SortFunc(found, Version.Compare)
	return found
}

// Read returns what the space holds.
func Read(ctx context.Context, space baton.Space) (stored Stored, err error) {
	keys, err := space.Keys(ctx)
	if err != nil || len(keys) == 0 {
		return stored, err
	}
	var stateKey string
	if all := versions(keys); len(all) > 0 {
		stateKey = statePrefix + all[len(all)-1].String()
	}
	values, err := space.Get(ctx, slices.DeleteFunc(keys, func(key string) bool { return key != stateKey && key != rollCallKey && key != consentKey })...)
	if err != nil {
		return stored, err
	}
	if stored.RollCall = string(values[rollCallKey]); json.Unmarshal(values[consentKey], &stored.Consent) != nil {
		stored.Consent = nil
	}
	switch data, found := values[stateKey]; {
	case stateKey == "":
	case !found:
		return Stored{}, errors.New("the state changed while it was read")
	case json.Unmarshal(data, &stored.State) != nil || stored.State == nil || len(stored.State.Promotions) == 0 || stored.State.System == "":
		return Stored{}, fmt.Errorf("%s: %w", stateKey, ErrUnreadable)
	}
	return stored, nil
}

// Write stores a state. The space must be a term's.
func Write(ctx context.Context, space baton.Space, state *State) error {
	return put(ctx, space, statePrefix+state.String(), state)
}

// Prune deletes what later states have outdated. It leaves the last but one, for a reader that has just listed the keys.
func Prune(ctx context.Context, space baton.Space) error {
	keys, err := space.Keys(ctx)
	if err != nil {
		return err
	}
	var old []baton.Value
	all := versions(keys)
	for _, version := range all[:max(len(all)-2, 0)] {
		old = append(old, baton.Value{Key: statePrefix + version.String()})
	}
	if slices.Contains(keys, consentKey) {
		old = append(old, baton.Value{Key: consentKey})
	}
	return space.Put(ctx, old...)
}

// CallRoll asks every member to repeat a text. The space must be a term's.
func CallRoll(ctx context.Context, space baton.Space, text string) error {
	return space.Put(ctx, baton.Value{Key: rollCallKey, Data: []byte(text)})
}

// GiveConsent stores an operator's word, or withdraws it if consent is nil.
func GiveConsent(ctx context.Context, space baton.Space, consent *Consent) error {
	if consent == nil {
		return space.Put(ctx, baton.Value{Key: consentKey})
	}
	return put(ctx, space, consentKey, consent)
}

func put(ctx context.Context, space baton.Space, key string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return space.Put(ctx, baton.Value{Key: key, Data: data})
}
