package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/baton-ha/baton/internal/store/kvstore"
	"github.com/baton-ha/baton/internal/store/storeurl"
)

var errBroken = errors.New("the connection has broken")

// conn is one TCP connection to one server. A restore needs a new server process, so it breaks that
// connection, whatever cluster ID and revision come back. That is why this does not use clientv3.New,
// whose client would reconnect unnoticed, send requests again and resume watches.
type conn struct {
	*backend
	index int
	grpc  *grpc.ClientConn
	kv    clientv3.KV
	token atomic.Pointer[string]

	// alive ends once the connection can no longer be trusted.
	alive      context.Context
	end        context.CancelCauseFunc
	dialled    atomic.Bool
	background sync.WaitGroup

	// cluster and revision are from the latest reply.
	cluster  uint64
	revision int64

	// Examine sets these. fullest is the server that has the least room.
	examining bool
	fullest   view
}

func (c *conn) address() string { return c.servers[c.index] }

func (c *conn) Close() {
	c.end(net.ErrClosed)
	_ = c.grpc.Close()
	c.background.Wait()
}

// connect returns a connection on which a linearizable read has succeeded, as none does without a quorum.
func (b *backend) connect(ctx context.Context, index int) (_ *conn, err error) {
	c := &conn{backend: b, index: index}
	transport := insecure.NewCredentials()
	if b.tls != nil {
		transport = handshake{credentials.NewTLS(storeurl.TLSFor(b.tls, c.address())), c}
	}
	c.grpc, err = grpc.NewClient("passthrough:///"+c.address(),
		grpc.WithContextDialer(c.dialOnce), grpc.WithDisableRetry(), grpc.WithIdleTimeout(0),
		grpc.WithTransportCredentials(transport), grpc.WithPerRPCCredentials(headers{c}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, err
	}
	c.alive, c.end = context.WithCancelCause(context.Background())
	c.kv = clientv3.NewKVFromKVClient(pb.NewKVClient(c.grpc), nil)
	if err = c.explain(ctx, c.logIn(ctx)); err == nil {
		_, err = c.do(ctx, clientv3.OpGet(c.prefix))
	}
	if err == nil {
		err = c.explain(ctx, c.watchForRestart(ctx))
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// dialOnce keeps gRPC from reconnecting, and so from sending anything on a second connection.
func (c *conn) dialOnce(ctx context.Context, address string) (net.Conn, error) {
	if c.dialled.Swap(true) {
		return nil, errBroken
	}
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		c.end(err)
	}
	return tcp, err
}

// handshake keeps the error of TLS, of which gRPC passes on only the text.
type handshake struct {
	credentials.TransportCredentials
	conn *conn
}

func (h handshake) ClientHandshake(ctx context.Context, authority string, tcp net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secured, info, err := h.TransportCredentials.ClientHandshake(ctx, authority, tcp)
	if err != nil {
		h.conn.end(fmt.Errorf("TLS has failed: %w", kvstore.ExplainTLS(err)))
	}
	return secured, info, err
}

// headers go with each request.
type headers struct{ conn *conn }

func (headers) RequireTransportSecurity() bool { return false }

func (h headers) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	// A server that knows of no leader then says so at once, and ends its streams.
	fields := map[string]string{rpctypes.MetadataRequireLeaderKey: rpctypes.MetadataHasLeader}
	if token := h.conn.token.Load(); token != nil {
		fields[rpctypes.TokenFieldNameGRPC] = *token
	}
	return fields, nil
}

// logIn is done for each connection, because a restored server would wait for the Raft index in an older token.
func (c *conn) logIn(ctx context.Context) error {
	if c.user == "" {
		return nil
	}
	// Some versions refuse a login that comes with an expired token.
	c.token.Store(nil)
	reply, err := pb.NewAuthClient(c.grpc).Authenticate(ctx, &pb.AuthenticateRequest{Name: c.user, Password: c.password})
	if err == nil {
		c.token.Store(&reply.Token)
	} else if is(err, rpctypes.ErrAuthNotEnabled) {
		return nil
	}
	return err
}

// ask makes a request. It repeats one only if the server has turned it away for its token, and so not applied it.
func (c *conn) ask(ctx context.Context, request func() error) error {
	if err := context.Cause(c.alive); err != nil {
		return c.explain(ctx, err)
	}
	err := request()
	if c.user != "" && is(err, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision, rpctypes.ErrUserEmpty) {
		if err = c.logIn(ctx); err == nil {
			err = request()
		}
	}
	if err = cmp.Or(err, context.Cause(c.alive)); err != nil {
		// This server may be cut off, so the next dial begins with another.
		c.preferred.CompareAndSwap(int64(c.index), int64((c.index+1)%len(c.servers)))
	}
	return c.explain(ctx, err)
}

// do sends a linearizable read or a transaction.
func (c *conn) do(ctx context.Context, op clientv3.Op) (reply clientv3.OpResponse, err error) {
	err = c.ask(ctx, func() (err error) {
		if reply, err = c.kv.Do(ctx, op); err != nil {
			return err
		} else if op.IsTxn() {
			return c.checkHeader(reply.Txn().Header)
		}
		return c.checkHeader(reply.Get().Header)
	})
	return reply, err
}

// checkHeader notices a proxy that has moved on to another server, while the first still runs or seems to.
func (c *conn) checkHeader(header *pb.ResponseHeader) error {
	switch {
	case c.cluster != 0 && header.GetClusterId() != c.cluster:
		c.end(errors.New("another etcd cluster has taken the address"))
	case header.GetRevision() < c.revision:
		c.end(fmt.Errorf("etcd has gone back from revision %d to %d", c.revision, header.GetRevision()))
	}
	c.cluster, c.revision = header.GetClusterId(), header.GetRevision()
	return context.Cause(c.alive)
}

// Probe gives no ID, since a restored cluster can have the old one's.
func (c *conn) Probe(ctx context.Context) (kvstore.Server, error) {
	c.measureSkew(ctx)
	return kvstore.Server{Time: c.now(), Synced: true}, nil
}
