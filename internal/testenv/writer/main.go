//go:build linux

// Command writer is a member that writes its ID to a resource once a term. On
// request it freezes between checking its term and writing.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/fence"
	"github.com/baton-ha/baton/fence/redisfence"
)

var (
	storeURL = flag.String("store", "", "the group's store")
	id       = flag.String("id", "", "this member's ID")
	kind     = flag.String("kind", "", "pgx, mysql, redis or http")
	address  = flag.String("address", "", "where the resource is")
	fenced   = flag.Bool("fenced", false, "use the fence")
	freezeAt = flag.String("freeze", "", "before the fence's own check, or inside it")
)

func main() {
	flag.Parse()
	client, err := baton.Open(*storeURL)
	if err != nil {
		log.Fatal(err)
	}
	member, err := client.Group("writers").NewMember(baton.Config{ID: *id, Lease: 2 * time.Second})
	if err != nil {
		log.Fatal(err)
	}
	write := map[string]func(context.Context, int64) error{"pgx": writeSQL, "mysql": writeSQL, "redis": writeRedis, "http": writeHTTP}[*kind]
	log.Fatal(member.Run(context.Background(), func(ctx context.Context, term *baton.Term) error {
		if err := term.Check(); err != nil {
			return err
		}
		freeze("before")
		// A write that is under way does not heed the term's context.
		err := write(context.Background(), term.Token())
		fmt.Printf("stale: %t, error: %v\n", errors.Is(err, fence.ErrStale), err)
		<-ctx.Done()
		return nil
	}))
}

func freeze(at string) {
	if at == *freezeAt {
		thawed := make(chan os.Signal, 1)
		signal.Notify(thawed, syscall.SIGCONT)
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		<-thawed
	}
}

func writeSQL(ctx context.Context, token int64) error {
	db, err := sql.Open(*kind, *address)
	if err != nil {
		return err
	}
	defer db.Close()
	update, open := "UPDATE owner SET id = $1", fence.Postgres
	if *kind == "mysql" {
		update, open = "UPDATE owner SET id = ?", fence.MySQL
	}
	if !*fenced {
		_, err := db.ExecContext(ctx, update, *id)
		return err
	}
	f, err := open(ctx, db, "owner")
	if err != nil {
		return err
	}
	return f.Tx(ctx, token, nil, func(tx *sql.Tx) error {
		freeze("inside")
		_, err := tx.ExecContext(ctx, update, *id)
		return err
	})
}

func writeRedis(ctx context.Context, token int64) error {
	client := redis.NewClient(&redis.Options{Addr: *address})
	defer client.Close()
	if !*fenced {
		return client.Set(ctx, "owner", *id, 0).Err()
	}
	return redisfence.New(client, "mark").Tx(ctx, token, func(pipe redis.Pipeliner) error {
		freeze("inside")
		return pipe.Set(ctx, "owner", *id, 0).Err()
	})
}

func writeHTTP(_ context.Context, token int64) error {
	client, path := &http.Client{}, "/open"
	if *fenced {
		client.Transport, path = fence.Transport(token, nil), "/fenced"
	}
	response, err := client.Post(*address+path, "text/plain", strings.NewReader(*id))
	if err != nil {
		return err
	}
	return response.Body.Close()
}
