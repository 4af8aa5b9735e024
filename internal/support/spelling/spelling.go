// Package spelling finds what a mistyped name may have meant.
package spelling

import (
	"strings"

	"github.com/agext/levenshtein"
)

// Nearest returns the first of the names that is most like word, whatever its
// letter case. It is empty if there are no names.
func Nearest(word string, names []string) (nearest string) {
	best := -1.0
	for _, name := range names {
		if match := likeness(word, name); match > best {
			nearest, best = name, match
		}
	}
	return nearest
}

// Alike reports whether word could be a slip for name.
func Alike(word, name string) bool { return likeness(word, name) >= 0.5 }

func likeness(word, name string) float64 {
	// The comparison takes time in proportion to both lengths.
	return levenshtein.Match(strings.ToLower(word[:min(len(word), 128)]), strings.ToLower(name), nil)
}
