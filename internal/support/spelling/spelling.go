// Package spelling finds what a mistyped name may have meant.
package spelling

import (
	"strings"

	"github.com/agext/levenshtein"
)

// Nearest returns the first of the names that is most like word, whatever its
// letter case. It is empty if there are no names.
func Nearest(word string, names []string) (nearest string) {
	// The comparison takes time in proportion to both lengths.
	word = strings.ToLower(word[:min(len(word), 128)])
	best := -1.0
	for _, name := range names {
		if match := levenshtein.Match(word, strings.ToLower(name), nil); match > best {
			nearest, best = name, match
		}
	}
	return nearest
}
