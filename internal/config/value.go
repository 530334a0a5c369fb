package config

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/quern-queue/quern"
)

const (
	nullTag  = "!!null"
	mergeTag = "!!merge"
	maxDepth = 64 // an alias can refer to what contains it
)

// value is a node of the file that knows where it stands.
//
// Variables are expanded in values that are already parsed, so whatever a variable holds is only text.
type value struct {
	file  string
	path  string // as in worker.concurrency
	node  *yaml.Node
	depth int
}

func (v value) errorf(format string, args ...any) error {
	where := fmt.Sprintf("%s, line %d", v.file, v.node.Line)
	if v.path != "" {
		where += ": " + v.path
	}
	return fmt.Errorf("%s: %w", where, fmt.Errorf(format, args...))
}

func (v value) child(key string, node *yaml.Node) value {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return value{v.file, strings.Trim(v.path+"."+key, "."), node, v.depth + 1}
}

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
	case v.depth > maxDepth:
		return nil, v.errorf("nested too deeply")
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

var variable = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?\}`)

// text returns a scalar with ${VAR} and ${VAR:-default} expanded. $${ stands for ${, and any other $ for itself.
func (v value) text() (string, error) {
	if v.node.Kind != yaml.ScalarNode {
		return "", v.errorf("expected one value, not a list or a mapping")
	}
	var err error
	expanded := variable.ReplaceAllStringFunc(v.node.Value, func(reference string) string {
		parts := variable.FindStringSubmatch(reference)
		name, fallback := parts[1], parts[2]
		text, set := os.LookupEnv(name)
		switch {
		case name == "":
			return "${"
		case text == "" && fallback != "":
			return strings.TrimPrefix(fallback, ":-")
		case !set && err == nil:
			err = v.errorf("the variable %s is not set: set it, or give a default as in ${%[1]s:-value}", name)
		}
		return text
	})
	return expanded, err
}

// parsed reads a scalar with parse.
func parsed[T any](v value, parse func(string) (T, error)) (result T, err error) {
	text, err := v.text()
	if err != nil {
		return result, err
	}
	if result, err = parse(text); err != nil {
		return result, v.errorf("%w", err)
	}
	return result, nil
}

func (v value) name() (string, error) {
	return parsed(v, func(text string) (string, error) { return text, quern.ValidateName(text) })
}

func (v value) duration() (time.Duration, error) { return parsed(v, ParseDuration) }

func (v value) count() (int, error) {
	return parsed(v, func(text string) (int, error) {
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
		if err != nil || n < 1 {
			return 0, fmt.Errorf("%q is not a whole number above 0", text)
		}
		return int(n), nil
	})
}
