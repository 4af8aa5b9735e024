// Package znodejson gives a ZooKeeper node the JSON form that the command line and the dashboard show.
package znodejson

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/baton-ha/baton/zookeeper"
)

// Node has its 64-bit numbers in hexadecimal, as ZooKeeper's tools do. JSON's would lose digits.
type Node struct {
	Path string `json:"path"`
	// Data is set if the data is text, and Binary if it is not.
	Data     *string   `json:"data,omitempty"`
	Binary   []byte    `json:"data_base64,omitempty"`
	Size     int32     `json:"size"`
	Version  int32     `json:"version"`
	Children int32     `json:"children"`
	Created  time.Time `json:"created"`
	Modified time.Time `json:"modified"`
	Czxid    string    `json:"czxid"`
	Mzxid    string    `json:"mzxid"`
	// Owner is the session of an ephemeral node.
	Owner string `json:"owner,omitempty"`
	// Stale is set if a server without a quorum has answered.
	Stale bool `json:"stale,omitempty"`
}

// Of describes a node, with no more than limit bytes of its data.
func Of(node zookeeper.Node, limit int) Node {
	view := Node{
		Path: node.Path, Size: node.Size, Version: node.Version, Children: node.Children, Created: node.Created, Modified: node.Modified,
		Czxid: fmt.Sprintf("%#x", node.CreatedZxid), Mzxid: fmt.Sprintf("%#x", node.ModifiedZxid), Stale: node.Stale,
	}
	if node.Owner != 0 {
		view.Owner = fmt.Sprintf("%#x", uint64(node.Owner))
	}
	start := node.Data[:min(len(node.Data), limit)]
	if IsText(node.Data) {
		view.Data = new(strings.ToValidUTF8(string(start), ""))
	} else {
		view.Binary = start
	}
	return view
}

// IsText reports whether data can be shown as it is.
func IsText(data []byte) bool {
	return utf8.Valid(data) && !strings.ContainsFunc(string(data), func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r) })
}

var protected = regexp.MustCompile(`^_c_[-0-9a-f]{36}-`)

// Sort orders children by name, but without Curator's random prefix, so that a recipe's holder comes first.
func Sort(names []string) {
	bare := func(name string) string {
		if strings.HasPrefix(name, "_c_") {
			return protected.ReplaceAllString(name, "")
		}
		return name
	}
	slices.SortStableFunc(names, func(a, b string) int { return strings.Compare(bare(a), bare(b)) })
}
