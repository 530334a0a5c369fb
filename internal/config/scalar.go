package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/dsn"
	"github.com/quern-queue/quern/internal/timetext"
	"github.com/quern-queue/quern/internal/usersql"
)

var variable = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?\}`)

// text returns a scalar with ${VAR} and ${VAR:-default} expanded. $${ stands for ${, and any other $ for itself.
func (v value) text() (string, error) {
	if v.node.Kind != yaml.ScalarNode {
		return "", v.errorf("expected one value, not a list or a mapping")
	}
	return v.expand(v.node.Value, verbatim)
}

func verbatim(text string) string { return text }

func (v value) expand(source string, escape func(string) string) (string, error) {
	var err error
	expanded := variable.ReplaceAllStringFunc(source, func(reference string) string {
		parts := variable.FindStringSubmatch(reference)
		name, fallback := parts[1], parts[2]
		text, set := os.LookupEnv(name)
		switch {
		case name == "":
			return "${"
		case text == "" && fallback != "":
			return strings.TrimPrefix(fallback, ":-")
		case !set && err == nil:
			err = v.errorf("the variable %s is not set: set it, give a default as in ${%[1]s:-value}, or write $${%[1]s} to leave it as it is", name)
		}
		return escape(text)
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

// filled is text that must not be empty, as it is when a variable is set to nothing.
func (v value) filled() (string, error) {
	text, err := v.text()
	if err == nil && strings.TrimSpace(text) == "" {
		err = v.errorf("it is empty")
	}
	return text, err
}

func (v value) duration() (time.Duration, error) { return parsed(v, timetext.ParseDuration) }

func (v value) rate() (time.Duration, error) { return parsed(v, timetext.ParseRate) }

func (v value) whole(least, most uint64) (uint64, error) {
	return parsed(v, func(text string) (uint64, error) {
		n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, most)
		}
		return n, nil
	})
}

func (v value) count() (int, error) {
	n, err := v.whole(1, 1<<31-1)
	return int(n), err
}

func (v value) priority() (uint32, error) {
	n, err := v.whole(0, 1<<32-1)
	return uint32(n), err
}

// oneOf reads one of some words, in any letter case.
func oneOf[T any](choices map[string]T) func(value) (T, error) {
	return func(v value) (T, error) {
		return parsed(v, func(text string) (T, error) {
			choice, ok := choices[strings.ToLower(strings.TrimSpace(text))]
			if !ok {
				return choice, fmt.Errorf("%q is not one of %s", text, strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
			}
			return choice, nil
		})
	}
}

// sql refuses a line comment unless the lines are kept. YAML joins the lines of every other style, and the comment
// would swallow the rest of the statement, WHERE clause and all.
func (v value) sql() (string, error) {
	text, err := v.filled()
	if err == nil && v.node.Style&yaml.LiteralStyle == 0 && usersql.HasLineComment(text) {
		err = v.errorf("YAML joins these lines, so the SQL's -- or # comment would hide all that follows: begin the value with |, or use /* */")
	}
	return text, err
}

// dsn is text, except that in the user and password of a URL what a variable holds is percent-encoded.
func (v value) dsn() (string, error) {
	at := strings.LastIndex(v.node.Value, "@")
	if !dsn.IsURL(v.node.Value) || at < 0 {
		return v.text()
	}
	login, err := v.expand(v.node.Value[:at], func(text string) string { return url.User(text).String() })
	rest, restErr := v.expand(v.node.Value[at:], verbatim)
	return login + rest, cmp.Or(err, restErr)
}
