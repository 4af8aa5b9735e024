//go:build linux || darwin

// Package postgres is the role that makes a member's PostgreSQL server the primary, and otherwise keeps it a standby.
//
// No acknowledged commit is lost, and two servers never both acknowledge one, because:
//
//  1. A server always starts as a standby, and is promoted only inside a term.
//  2. While the stored state names a synchronous standby, the primary waits for that one and no other.
//     So the standby has every acknowledged commit, and its promotion leaves the old primary unable to acknowledge.
//  3. The state is written only through a term, and names no standby before the primary stops waiting for one.
//  4. A server is promoted only if the state, as read in its own term, shows that it has every commit.
//
// None of that rests on the old primary being stopped in time. Package cluster has the rules, and package server the means.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role"
	"github.com/baton-ha/baton/internal/role/postgres/cluster"
	"github.com/baton-ha/baton/internal/role/postgres/server"
	"github.com/baton-ha/baton/internal/role/shell"
)

// Config describes a member's server.
type Config struct {
	DataDir string
	// BinDir is empty for whichever installation is found.
	BinDir string
	// Listen is a host and a port.
	Listen       string
	PasswordFile string
	// MaxLag, unless zero, allows asynchronous replication, and the promotion of a standby that is so many bytes behind.
	MaxLag int64
	// Env is the environment of the server and its programs.
	Env []string
}

// Role implements supervisor.Role.
type Role struct {
	role.None[*baton.Term]
	config Config
	server *server.Server

	runner shell.Runner
	member *baton.Member
	log    *slog.Logger
	lease  time.Duration
	// patience is how long a fast stop may take.
	patience time.Duration
	// leave makes the member leave its group, and exit with an error.
	leave context.CancelCauseFunc

	// turn has a value while the standby's loop or a term drives the server. Its holder owns the fields down to term.
	turn    chan struct{}
	session *server.Session
	standby standby
	term    *tenure

	// probing guards probe, the session of Check and Progress.
	probing sync.Mutex
	probe   *server.Session
	// reread and restep wake the two loops.
	reread, restep chan struct{}
	timeline       atomic.Uint32
	// listed is what peers last returned.
	listed atomic.Pointer[[]cluster.Peer]
	// readable is set while the server is a standby that follows the last primary.
	readable atomic.Bool

	mu   sync.Mutex
	view view
	// joined is when the member first registered.
	joined time.Time
	// trouble is why the standby's loop finds the server unfit, and refusal is a setting that baton does not run with.
	trouble, refusal error
	// interrupt ends the present step of the standby's loop. claimed is set while a term wants its turn, or has it.
	interrupt context.CancelCauseFunc
	claimed   bool
	warnings  map[string]string
}

// New checks the settings, and takes the data folder. The caller closes the role.
func New(ctx context.Context, config Config) (*Role, error) {
	password, err := readPassword(config.PasswordFile)
	if err != nil {
		return nil, err
	}
	programs, err := server.FindPrograms(ctx, config.BinDir, config.DataDir, config.Env)
	if err != nil {
		return nil, err
	}
	s := &server.Server{Programs: programs, Dir: config.DataDir, Listen: config.Listen}
	if err = s.Open(ctx); err == nil {
		err = s.SetPassword(password)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return &Role{
		config: config, server: s, session: s.Local(), probe: s.Local(), warnings: make(map[string]string),
		turn: make(chan struct{}, 1), reread: make(chan struct{}, 1), restep: make(chan struct{}, 1),
		trouble: errStarting,
	}, nil
}

// Close lets go of the data folder.
func (r *Role) Close() { r.server.Close() }

// Steps implements role.Role.
func (r *Role) Steps() role.Steps {
	return role.Steps{Accept: true, Promote: true, Demote: true, Follow: true, Check: true, Progress: true}
}

// Attach implements supervisor.Role.
func (r *Role) Attach(runner shell.Runner) error {
	r.runner, r.member = runner, runner.Member()
	config := r.member.Config()
	r.log, r.lease, r.patience = r.member.Logger(), config.Lease, patience(config.HookTimeout)
	return r.member.Extend(baton.Extension{Run: r.run, OnEnd: r.endTerm})
}

// run keeps the server until the member has left, and then stops it.
func (r *Role) run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { r.watchStore(ctx) })
	loops.Go(func() { r.watchFiles(ctx) })
	r.keepStandby(ctx)
	loops.Wait()
	ctx = context.WithoutCancel(ctx)
	if r.handsOff(ctx) {
		r.log.Info("leaving the server running, as the group is paused hands-off")
	} else if err := errors.Join(r.server.Demote(ctx, r.patience), r.server.Stop(ctx, r.patience)); err != nil {
		r.log.Error("cannot stop the server", "error", err)
		r.leave(err)
	}
}

// Follow implements role.Role. Following may take hours, so it is left to the standby's loop.
func (r *Role) Follow(context.Context, string, string, int64) error {
	wake(r.reread)
	wake(r.restep)
	return nil
}

// Check implements role.Role.
func (r *Role) Check(ctx context.Context) error {
	r.mu.Lock()
	trouble, refusal := r.trouble, r.refusal
	r.mu.Unlock()
	// A primary keeps the role whatever its settings: only through it can some of them be put right.
	if !r.server.Promoted() {
		if err := cmp.Or(refusal, trouble); err != nil || !r.server.HasData() {
			return err
		}
	}
	return r.server.Answers(ctx)
}

// ServesReads reports whether the server is a standby that takes queries. Unlike the member's health, it does not lag.
func (r *Role) ServesReads() bool {
	return r.readable.Load() && !r.server.Promoted() && r.server.Running()
}

// warn sets one of the member's warnings, or clears it if the text is empty.
func (r *Role) warn(topic, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.warnings[topic] == text {
		return
	}
	if r.warnings[topic] = text; text == "" {
		delete(r.warnings, topic)
	} else {
		r.log.Warn(text)
	}
	var all []string
	for _, topic := range slices.Sorted(maps.Keys(r.warnings)) {
		all = append(all, r.warnings[topic])
	}
	r.member.SetWarning(strings.Join(all, "; "))
}

// public returns the text of an error that may go to the store.
func public(err error) string {
	if err == nil {
		return ""
	} else if text, ok := errors.AsType[baton.PublicError](err); ok {
		return string(text)
	}
	return "its server cannot be managed; see the member's log"
}

func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// self returns the member as others will see it.
func (r *Role) self(mark server.Mark) cluster.Peer {
	profile := cluster.Profile{Folder: mark.Folder, Copy: mark.Copy, MaxLag: r.config.MaxLag}
	if mark.Known != nil {
		profile.Knows = mark.Known.Version
	}
	if mark.System != "" && !mark.Unused {
		profile.System, profile.WasPrimary, profile.Timeline = mark.System, mark.WasPrimary, r.timeline.Load()
	}
	return cluster.Peer{ID: r.member.ID(), Profile: profile}
}

// peers returns the other members.
func (r *Role) peers(ctx context.Context) ([]cluster.Peer, error) {
	peers, err := r.listPeers(ctx)
	missing := func(p cluster.Peer) bool {
		return !slices.ContainsFunc(peers, func(listed cluster.Peer) bool { return listed.ID == p.ID })
	}
	// A listing may miss a member that is registering again.
	if last := r.listed.Load(); err == nil && (last == nil || slices.ContainsFunc(*last, missing)) {
		var again []cluster.Peer
		again, err = r.listPeers(ctx)
		peers = append(peers, slices.DeleteFunc(again, func(p cluster.Peer) bool { return !missing(p) })...)
	}
	if err == nil {
		r.listed.Store(&peers)
	}
	return peers, err
}

func (r *Role) listPeers(ctx context.Context) ([]cluster.Peer, error) {
	status, err := r.member.Group().Status(ctx)
	folder := r.server.Mark().Folder
	return slices.DeleteFunc(cluster.Peers(status), func(p cluster.Peer) bool { return p.ID == r.member.ID() && p.Folder == folder }), err
}
