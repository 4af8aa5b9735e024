// Package podlabel is the role that keeps a label on the active member's pod, for a Service to select.
//
// The API server knows nothing of terms, so three rules stand in for a fence:
//
//  1. Each write names the resourceVersion of a read, and the term was still held after that read.
//  2. A term claims its pod, with the value "starting", before it may give it the value "active".
//  3. Before that, it takes the label off every other pod, whichever value it has.
//
// So a late "active" is for a pod that the successor has found and changed, and a late removal
// is from before the successor's claim. The server refuses both.
package podlabel

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/kubeclient"
	"github.com/baton-ha/baton/internal/role"
	"github.com/baton-ha/baton/internal/role/shell"
	"github.com/baton-ha/baton/internal/support/retry"
)

const (
	// patience bounds each step, so that a member which cannot reach the API server gives way.
	patience = 5 * time.Second
	// repairPause keeps a quarrel with a controller from flooding the API server.
	repairPause = 200 * time.Millisecond
)

var (
	labelName = regexp.MustCompile(`^[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$`)
	podName   = regexp.MustCompile(`^[a-z0-9][-a-z0-9.]*$`)
)

// Role labels one pod. Its label is role.baton-ha.github.io/GROUP=active.
type Role struct {
	role.None[*baton.Term]
	pods pods
	log  *slog.Logger
	// stopRepairs returns once the latest term has stopped writing.
	stopRepairs func()
}

// New returns the role, if the pod exists and may be labelled. It waits for an API server that is out of reach.
func New(ctx context.Context, group, pod string, log *slog.Logger) (*Role, error) {
	if len(group) > 63 || !labelName.MatchString(group) {
		return nil, fmt.Errorf("the group name %q cannot be part of a label; use up to 63 characters, with a letter or digit at each end", group)
	} else if !podName.MatchString(pod) {
		return nil, fmt.Errorf("%q is not the name of a pod; %s", pod, nameAdvice)
	}
	config, err := kubeclient.Find("", "")
	if err != nil {
		return nil, err
	}
	client, err := config.NewClient()
	if err != nil {
		return nil, err
	}
	r := &Role{stopRepairs: func() {}, pods: pods{
		client: client, namespace: config.Namespace, name: pod,
		label: "role.baton-ha.github.io/" + group, annotation: "token.baton-ha.github.io/" + group,
	}}
	return r, retry.Do(ctx, retry.Backoff{First: repairPause, Max: patience}, permanent, func() error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		err := r.pods.probe(ctx)
		if err != nil && !permanent(err) {
			log.Warn("cannot look up this member's pod; trying again", "error", err)
		}
		return err
	})
}

// Attach implements supervisor.Role.
func (r *Role) Attach(runner shell.Runner) error {
	r.log = runner.Member().Logger().With("label", r.pods.label)
	return nil
}

// Steps implements role.Role.
func (*Role) Steps() role.Steps { return role.Steps{Promote: true, Demote: true} }

// Promote returns once this pod has the label, and no other has.
func (r *Role) Promote(ctx context.Context, term *baton.Term) error {
	r.stopRepairs()
	var version string
	err := insist(ctx, func(ctx context.Context) (err error) {
		version, _, err = r.converge(ctx, term)
		return err
	})
	if err != nil {
		return fmt.Errorf("%w: %w", baton.PublicError("the pod could not be labelled"), err)
	}
	r.log.Info("labelled the pod", "pod", r.pods.name)

	// The term's own context ends when the work is asked to stop, and that work still needs its traffic.
	repairs, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	r.stopRepairs = func() { cancel(); <-stopped }
	go func() {
		defer close(stopped)
		r.repair(repairs, term, version)
	}()
	go func() {
		defer cancel()
		select {
		case <-term.Done():
		case <-stopped:
		}
	}()
	return nil
}

// Demote takes the label off this pod, unless a later term on the same pod has claimed it.
func (r *Role) Demote(ctx context.Context, term *baton.Term) error {
	r.stopRepairs()
	err := insist(ctx, func(ctx context.Context) error {
		own, err := r.pods.own(ctx)
		if err != nil || !r.pods.has(own) || r.pods.token(own) > term.Token() {
			return err
		}
		return r.pods.unlabel(ctx, own)
	})
	if err != nil && !errors.Is(err, errNoPod) {
		return fmt.Errorf("%w: %w", baton.PublicError("the label could not be taken off the pod"), err)
	}
	return nil
}

// insist repeats a step after a conflict or an outage, for as long as there is patience.
func insist(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return retry.Do(ctx, retry.Backoff{First: 5 * time.Millisecond, Max: time.Second}, permanent, func() error { return step(ctx) })
}
