package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	nullTag  = "!!null"
	mergeTag = "!!merge"
	// An alias can refer to what contains it, and a few nested ones can stand for billions of values.
	maxDepth = 64
	maxNodes = 2_000_000
)

// value is a node of the file that knows where it stands.
//
// Variables are expanded in values that are already parsed, so whatever a variable holds is only text.
type value struct {
	file   string
	path   string // as in worker.concurrency
	node   *yaml.Node
	line   int // of its key, where that is the better place to point at
	depth  int
	budget *int // how many more values may be read
}

// Place is a file, a line and a key, as the start of an error.
type Place string

func (v value) place() Place {
	return Place(strings.TrimSuffix(fmt.Sprintf("%s, line %d: %s", v.file, cmp.Or(v.line, v.node.Line), v.path), ": "))
}

func (v value) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", v.place(), fmt.Errorf(format, args...))
}

func (v value) child(key string, node *yaml.Node) value {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	*v.budget--
	return value{file: v.file, path: strings.Trim(v.path+"."+key, "."), node: node, depth: v.depth + 1, budget: v.budget}
}

var errExhausted = errors.New("it is nested too deeply, or its aliases expand too far")

func (v value) exhausted() bool { return v.depth > maxDepth || *v.budget < 0 }

// entry is a key of a mapping, and its value.
type entry struct {
	key   value
	value value
}

// entries returns a mapping's entries in order, followed by those that it merges in with << and does not override.
func (v value) entries() ([]entry, error) {
	switch {
	case v.node.Tag == nullTag:
		return nil, nil
	case v.node.Kind != yaml.MappingNode:
		return nil, v.errorf(`expected lines of "key: value"`)
	case v.exhausted():
		return nil, v.errorf("%w", errExhausted)
	}
	var own, merged []entry
	seen := map[string]bool{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		key := v.child("", pair[0])
		switch {
		case key.node.Tag == mergeTag:
			for _, source := range v.child("", pair[1]).items() {
				entries, err := source.entries()
				if err != nil {
					return nil, err
				}
				merged = append(merged, entries...)
			}
		case key.node.Kind != yaml.ScalarNode:
			return nil, key.errorf("a key must be a plain name")
		case seen[key.node.Value]:
			return nil, key.errorf("%q stands twice: remove one", key.node.Value)
		default:
			seen[key.node.Value] = true
			own = append(own, entry{key, v.child(key.node.Value, pair[1])})
		}
	}
	for _, e := range merged {
		if !seen[e.key.node.Value] {
			seen[e.key.node.Value] = true
			own = append(own, e)
		}
	}
	return own, nil
}

// fields says how to read each key that a mapping may have.
type fields map[string]func(value) error

// fields reads a mapping whose keys are fixed. Their letter case does not matter, and an empty value is none.
func (v value) fields(known fields) error {
	entries, err := v.entries()
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, e := range entries {
		key := strings.ToLower(e.key.node.Value)
		read, ok := known[key]
		switch {
		case !ok:
			return e.key.errorf("unknown key %q: the keys here are %s", e.key.node.Value, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		case seen[key]:
			return e.key.errorf("%q stands twice: remove one", key)
		case e.value.node.Tag != nullTag:
			if err := read(e.value); err != nil {
				return err
			}
		}
		seen[key] = true
	}
	return nil
}

// into makes a field that stores what read returns.
func into[T any](target *T, read func(value) (T, error)) func(value) error {
	return func(v value) (err error) {
		*target, err = read(v)
		return err
	}
}

// items returns the items of a list. Anything else is a list of one.
func (v value) items() []value {
	if v.node.Kind != yaml.SequenceNode {
		return []value{v}
	}
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = v.child("", node)
	}
	return items
}

func listOf[T any](read func(value) (T, error)) func(value) ([]T, error) {
	return func(v value) ([]T, error) {
		var all []T
		for _, item := range v.items() {
			one, err := read(item)
			if err != nil {
				return nil, err
			}
			all = append(all, one)
		}
		return all, nil
	}
}

// named reads a mapping whose keys are names that the user picks.
func named[T any](read func(name string, v value) (T, error)) func(value) ([]T, error) {
	return func(v value) ([]T, error) {
		entries, err := v.entries()
		if err != nil {
			return nil, err
		}
		all := make([]T, len(entries))
		for i, e := range entries {
			name, err := e.key.name()
			if err != nil {
				return nil, err
			}
			e.value.line = e.key.node.Line
			if all[i], err = read(name, e.value); err != nil {
				return nil, err
			}
		}
		return all, nil
	}
}
