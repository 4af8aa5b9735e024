package dashboard

import (
	"compress/gzip"
	"embed"
	"encoding/json"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"time"
)

//go:embed page
var embedded embed.FS

// Handler serves the pages and their data.
func (d *Dashboard) Handler() http.Handler {
	page, _ := fs.Sub(embedded, "page") // It fails only for a malformed name.
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.HandleFunc("GET /state.json", d.state)
	mux.HandleFunc("GET /node.json", d.node)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// state has all of one group, or the summaries of all.
type state struct {
	Store  string     `json:"store"`
	Now    time.Time  `json:"now"`
	Tree   bool       `json:"tree"`
	List   freshness  `json:"list"`
	Groups []summary  `json:"groups,omitempty"`
	Group  *groupPage `json:"group,omitempty"`
}

type groupPage struct {
	Summary summary `json:"summary"`
	parts
}

func (d *Dashboard) state(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	d.mu.Lock()
	d.viewed = time.Now()
	body := state{Store: d.client.Store(), Now: d.viewed, Tree: d.tree != nil, List: d.list}
	if !query.Has("group") {
		for _, g := range d.groups {
			body.Groups = append(body.Groups, g.summary())
		}
	} else if g := d.groups[query.Get("group")]; g != nil {
		g.viewed, body.Group = d.viewed, &groupPage{g.summary(), g.parts}
	}
	d.mu.Unlock()
	slices.SortFunc(body.Groups, problemsFirst)
	answer(w, r, http.StatusOK, body)
}

func answer(w http.ResponseWriter, r *http.Request, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	var out io.Writer = w
	// A phone fetches the rows of all groups every second.
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		packer, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
		defer packer.Close()
		out = packer
	}
	w.WriteHeader(code)
	_ = json.NewEncoder(out).Encode(body) // A page that has gone needs no answer.
}
