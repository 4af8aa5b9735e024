package configfile

import (
	"fmt"

	"github.com/goccy/go-yaml/token"
)

// The parser gives each node a copy of its whole path, so a small file with deep
// nesting or long keys takes gigabytes. A valid file has two levels.
const (
	maxDepth     = 6
	maxKeyLength = 255
)

// checkNesting refuses what would cost too much to parse.
func checkNesting(tokens token.Tokens) error {
	// indents are the columns of the open blocks.
	var indents []int
	var brackets int
	previous := &token.Token{Position: new(token.Position)}
	openBlock := func(column int) {
		if brackets > 0 {
			return
		}
		for len(indents) > 0 && indents[len(indents)-1] >= column {
			indents = indents[:len(indents)-1]
		}
		indents = append(indents, column)
	}
	for _, t := range tokens {
		switch t.Type {
		case token.CommentType:
			continue
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(brackets-1, 0)
		case token.SequenceEntryType:
			if brackets > 0 {
				return fmt.Errorf("line %d: a dash cannot start an item inside brackets; put it in quotes, or close the brackets", t.Position.Line)
			}
			openBlock(t.Position.Column)
		case token.MappingKeyType:
			openBlock(t.Position.Column)
		case token.MappingValueType:
			if len(previous.Value) > maxKeyLength {
				return fmt.Errorf("line %d: the key has more than %d bytes; shorten it", previous.Position.Line, maxKeyLength)
			}
			openBlock(previous.Position.Column)
		}
		if brackets+len(indents) > maxDepth {
			return fmt.Errorf("line %d: this is nested too deeply; write 'key: value' or 'key: [a, b]', and quote a value that has brackets", t.Position.Line)
		}
		previous = t
	}
	return nil
}
