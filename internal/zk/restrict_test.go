//go:build linux

package zk

import (
	"errors"
	"fmt"
	"path"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/zk/proto"
)

func TestRestrictWaitsForStrangersAndKeepsChosenACLs(t *testing.T) {
	t.Parallel()
	server := testenv.SharedZooKeeper(t)
	config, admin, ctx := target(server.Address), server.Admin(t), testenv.Context(t)
	open := []string{"/g/members", "/g/lease", "/g/tasks/all"}
	for i := range 3 * parallelRestrictions {
		open = append(open, fmt.Sprintf("/g/tasks/all/%d/task", i))
	}
	for _, name := range append(open, "/g/chosen", "/other") {
		admin.Put(config.Chroot+name, "")
	}
	chosen := testenv.WorldACL(testenv.PermRead | testenv.PermAdmin)
	_, err := admin.SetACL(config.Chroot+"/g/chosen", chosen, AnyVersion)
	testenv.Must(t, err)
	register := func(name, user string) (*Client, *Conn) {
		config.User, config.Password, config.ACL = user, "secret", nil
		// Its node can be read by billing, whose own ACL would still lock it out.
		if user == "peer" {
			config.ACL = digestsOf("peer", "billing")
		}
		client := connect(t, config)
		conn := liveConn(t, client)
		_, err := conn.Commit(ctx, Create("/g/members/"+name, nil, Ephemeral))
		testenv.Must(t, err)
		return client, conn
	}
	denied := func(name string) bool {
		_, _, err := admin.Get(path.Join(config.Chroot, name))
		return errors.Is(err, proto.NoAuth)
	}
	for _, user := range []string{"", "other", "peer"} {
		stranger, _ := register("stranger", user)
		client, conn := register("own", "billing")
		// It gives up when its registration goes, and so has had its chance by then.
		gaveUp := make(chan struct{})
		go func() {
			defer close(gaveUp)
			(&restriction{client: client, root: "/g", registration: "/g/members/own", authenticated: make(map[string]bool)}).run(ctx)
		}()
		_, err := conn.Commit(ctx, Delete("/g/members/own", AnyVersion))
		testenv.Must(t, err)
		if testenv.Receive(t, "it to give up", gaveUp); denied("/g/lease") {
			t.Fatalf("the member with the user %q was locked out", user)
		}
		stranger.Close()
		testenv.Wait(t, "the stranger to go", func() bool {
			_, there, err := conn.Exists(ctx, "/g/members/stranger", nil)
			return !there && err == nil
		})
	}

	stranger, _ := register("stranger", "")
	_, conn := register("own", "billing")
	conn.Restrict("/g", "/g/members/own")
	stranger.Close()
	testenv.Wait(t, "the group's own node, which comes last", func() bool { return denied("/g") })
	for _, name := range open {
		if _, err := conn.Get(ctx, name, nil); err != nil || !denied(name) || !denied(path.Dir(name)) {
			t.Errorf("%s or its parent is open, or its owner is refused: %v", name, err)
		}
	}
	for _, name := range []string{"/", "/other", "/g/chosen"} {
		if denied(name) {
			t.Errorf("%s was restricted", name)
		}
	}
}

func digestsOf(users ...string) (acl []ACL) {
	for _, user := range users {
		acl = append(acl, ACL{Perms: permAll, Scheme: "digest", ID: Digest(user, "secret")})
	}
	return acl
}

func TestRestrictAddsNamedIdentitiesOnceEveryMemberHasThem(t *testing.T) {
	t.Parallel()
	config, ctx := target(testenv.SharedZooKeeper(t).Address), testenv.Context(t)
	// The parent that the tests share must stay open.
	testenv.SharedZooKeeper(t).Admin(t).Put(path.Dir(config.Chroot), "")
	as := func(user string, acl []ACL) (*Client, *Conn) {
		config.User, config.Password, config.ACL = user, "secret", acl
		client := connect(t, config)
		return client, liveConn(t, client)
	}
	old, first := as("a", nil)
	testenv.Must(t, first.MakePath(ctx, "/baton/g/members"))
	_, err := first.Commit(ctx, Create("/baton/g/members/old", nil, Ephemeral), Create("/baton/g/chosen", nil, Persistent).WithACL(digestsOf("a", "c")))
	testenv.Must(t, err)

	_, unlisted := as("a", digestsOf("b"))
	if _, err := unlisted.Commit(ctx, Create("/baton/g/members/unlisted", nil, Ephemeral)); !errors.Is(err, ErrDenied) {
		t.Errorf("a client that its own list leaves out got %v", err)
	}
	// A node with an ACL of its own does not depend on the list.
	_, err = unlisted.Commit(ctx, Create("/baton/own", nil, Ephemeral).WithACL(digestsOf("a")))
	testenv.Must(t, err)
	_, second := as("a", digestsOf("a", "b"))
	_, err = second.Commit(ctx, Create("/baton/made", nil, Persistent).WithACL(openACL), Create("/baton/made/child", nil, Persistent),
		Create("/baton/g/members/new", nil, Ephemeral))
	testenv.Must(t, err)
	second.Restrict("/baton/g", "/baton/g/members/new")
	testenv.Must(t, first.MakePath(ctx, "/baton/g/members-made/late"))
	old.Close()

	_, b := as("b", nil)
	admitted := func(name string) bool {
		_, err := b.Get(ctx, name, nil)
		return err == nil
	}
	testenv.Wait(t, "the group's own node, which comes last", func() bool { return admitted("/baton/g") })
	for name, want := range map[string]bool{"/": true, "/baton": true, "/baton/g/members-made/late": true, "/baton/g/chosen": false} {
		if admitted(name) != want {
			t.Errorf("whether %s admits the new identity is not %v", name, want)
		}
	}
}
