package etcd

import (
	"cmp"
	"context"
	"fmt"
	"net"

	"google.golang.org/grpc/credentials"

	"github.com/baton-ha/baton/internal/store"
)

// handshake keeps the error of TLS, of which gRPC passes on only the text.
type handshake struct {
	credentials.TransportCredentials
	conn *conn
}

func (h handshake) ClientHandshake(ctx context.Context, authority string, tcp net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secured, info, err := h.TransportCredentials.ClientHandshake(ctx, authority, tcp)
	if err != nil {
		h.conn.end(fmt.Errorf("TLS has failed: %w", store.ExplainTLS(err)))
		return nil, nil, err
	}
	return alerted{secured}, info, nil
}

// alerted gives the server's reason for a failed write. In TLS 1.3, a client's
// certificate is refused only after the handshake, so the first write may just find a broken pipe.
type alerted struct{ net.Conn }

func (a alerted) Write(data []byte) (int, error) {
	n, err := a.Conn.Write(data)
	if err != nil {
		_, reason := a.Read(make([]byte, 1))
		err = cmp.Or(reason, err)
	}
	return n, err
}
