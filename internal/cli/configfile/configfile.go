// Package configfile reads settings from a flat YAML file. Values are taken as
// they are written, so that an ID such as 007 or no stays text.
package configfile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"

	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/support/spelling"
)

const maxSize = 64 << 10

// Kind is the form of a key's value.
type Kind int

// The kinds of value.
const (
	// Text is one value.
	Text Kind = iota
	// Switch is true or false, and is returned as one of those words.
	Switch
	// List is a value, a list of values, or a mapping that stands for KEY=VALUE pairs.
	List
	// Words is a list of values.
	Words
)

// Read returns a file's values by key. Its errors name the line, and never quote
// a value, which may be a secret.
func Read(path string, kinds map[string]Kind) (map[string][]string, error) {
	content, err := storeurl.ReadText(path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("read the config file: %w", err)
	case len(content) > maxSize:
		return nil, fmt.Errorf("%s is larger than %d KiB; check the path", path, maxSize>>10)
	case !utf8.ValidString(content) || strings.Contains(content, "\x00"):
		return nil, fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", path)
	}
	settings, err := parse(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content), kinds)
	if err != nil {
		return nil, fmt.Errorf("%s, %w", path, err)
	}
	return settings, nil
}

func at(node ast.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", node.GetToken().Position.Line, fmt.Sprintf(format, args...))
}

func parse(content string, kinds map[string]Kind) (map[string][]string, error) {
	tokens := lexer.Tokenize(content)
	if err := checkNesting(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		return nil, fmt.Errorf("line %d: this is not YAML; write 'key: value', indent with spaces, and quote a value that has ': ' or starts with a symbol", syntax.GetToken().Position.Line)
	} else if err != nil {
		return nil, errors.New("it is not YAML; write 'key: value' on each line")
	}
	settings, lines := make(map[string][]string), make(map[string]int)
	for _, document := range file.Docs {
		if _, directive := document.Body.(*ast.DirectiveNode); directive || document.Body == nil {
			continue
		}
		mapping, ok := document.Body.(*ast.MappingNode)
		if !ok {
			return nil, at(document.Body, "this is not a setting; write 'key: value', with a space after the colon")
		}
		for _, entry := range mapping.Values {
			written := entry.Key.GetToken().Value
			key := strings.ReplaceAll(strings.ToLower(strings.TrimLeft(written, "-")), "_", "-")
			kind, known := kinds[key]
			if !known {
				return nil, at(entry.Key, "the key %.40q is unknown; did you mean %q?", written, spelling.Nearest(key, slices.Sorted(maps.Keys(kinds))))
			}
			if first := lines[key]; first > 0 {
				return nil, at(entry.Key, "%s is already set on line %d; keep one", key, first)
			}
			lines[key] = entry.Key.GetToken().Position.Line
			if settings[key], err = values(entry.Value, kind); err != nil {
				return nil, at(entry.Key, "%s %v", key, err)
			}
		}
	}
	return settings, nil
}

func values(node ast.Node, kind Kind) (all []string, err error) {
	add := func(prefix string, node ast.Node) {
		value, failure := scalar(node)
		if all = append(all, prefix+value); err == nil {
			err = failure
		}
	}
	list, isList := node.(*ast.SequenceNode)
	pairs, isPairs := node.(*ast.MappingNode)
	switch {
	case isList && (kind == List || kind == Words):
		for _, item := range list.Values {
			add("", item)
		}
	case isPairs && kind == List:
		for _, pair := range pairs.Values {
			add(pair.Key.GetToken().Value+"=", pair.Value)
		}
	case kind == Words:
		err = errors.New("is not a list; write it as [./server, --port, 8080], or as [sh, -c, 'a shell line']")
	default:
		add("", node)
	}
	if kind == Switch && err == nil {
		word := map[string]string{"true": "true", "yes": "true", "on": "true", "1": "true", "false": "false", "no": "false", "off": "false", "0": "false"}
		if all[0] = word[strings.ToLower(all[0])]; all[0] == "" {
			err = errors.New("is neither true nor false; write one of those")
		}
	}
	return all, err
}

func scalar(node ast.Node) (string, error) {
	switch node := node.(type) {
	case *ast.LiteralNode:
		return node.Value.Value, nil
	case *ast.NullNode:
		return "", errors.New("has no value; give it one, or remove the line")
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
		return node.GetToken().Value, nil
	}
	return "", errors.New("is not a single plain value; put it in quotes, and use no anchors or tags")
}
