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
		if match := levenshtein.Match(fold(word), fold(name), nil); match > best {
			nearest, best = name, match
		}
	}
	return nearest
}

// Alike reports whether word could be a slip for name.
func Alike(word, name string) bool { return levenshtein.Distance(fold(word), fold(name), nil) <= 2 }

// fold cuts a text short, as a comparison takes time in proportion to both lengths.
func fold(text string) string { return strings.ToLower(text[:min(len(text), 128)]) }
