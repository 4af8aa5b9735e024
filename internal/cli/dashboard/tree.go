package dashboard

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/baton-ha/baton/internal/cli/znodejson"
	"github.com/baton-ha/baton/zookeeper"
)

// A page shows no more than this of a node.
const (
	maxData     = 64 << 10
	maxChildren = 2000
)

func (d *Dashboard) node(w http.ResponseWriter, r *http.Request) {
	body := struct {
		Store string          `json:"store"`
		Error string          `json:"error,omitempty"`
		Node  *znodejson.Node `json:"node,omitempty"`
		Names []string        `json:"names,omitempty"`
		Cut   bool            `json:"cut,omitempty"`
	}{Store: d.client.Store()}
	if d.tree == nil {
		body.Error = "nodes are shown only for ZooKeeper, and only on loopback or with --tree"
		answer(w, r, http.StatusNotFound, body)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
	defer cancel()
	node, err := d.tree.Get(ctx, cmp.Or(r.URL.Query().Get("path"), "/"))
	if err == nil {
		body.Node, body.Cut = new(znodejson.Of(node, maxData)), len(node.Data) > maxData
		body.Names, err = d.tree.Children(ctx, node.Path)
		znodejson.Sort(body.Names)
		body.Names = body.Names[:min(len(body.Names), maxChildren)]
	}
	code := http.StatusServiceUnavailable
	switch body.Error = describe(err); {
	case err == nil:
		code = http.StatusOK
	case errors.Is(err, zookeeper.ErrNoNode):
		code = http.StatusNotFound
	case errors.Is(err, zookeeper.ErrBadPath):
		code = http.StatusBadRequest
	case errors.Is(err, zookeeper.ErrDenied):
		code = http.StatusForbidden
	}
	answer(w, r, code, body)
}
