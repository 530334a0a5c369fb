package config

import (
	"maps"
	"path/filepath"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/handlers"
)

// Handler is an entry of the section handlers. Exactly one of SQL, Exec.Args and HTTP.URL is set.
type Handler struct {
	Place   Place
	Kind    quern.Kind[quern.Raw]
	Backoff []time.Duration

	SQL  []string
	Exec handlers.Command
	HTTP handlers.Endpoint
}

// optionFields returns the fields that are options of a task. Each appends to options.
func optionFields(options *[]quern.Option) fields {
	return fields{
		"queue":        option(options, value.name, quern.Queue),
		"priority":     option(options, value.priority, quern.Priority),
		"max_attempts": option(options, value.count, quern.MaxAttempts),
		"timeout":      option(options, value.duration, quern.Timeout),
		"on_failure":   option(options, value.name, quern.OnFailure),
		"unique_key":   option(options, value.filled, quern.UniqueKey),
		"unique_for":   option(options, value.duration, quern.UniqueFor),
		"debounce":     option(options, value.duration, quern.Debounce),
		"order_key":    option(options, value.filled, quern.OrderKey),
		"key_field":    option(options, value.filled, quern.KeyField),
		"limit_key": option(options, value.filled, func(key string) quern.Option {
			return func(t *quern.Task) { t.LimitKey = key }
		}),
		"key_concurrency": option(options, value.count, func(n int) quern.Option {
			return func(t *quern.Task) { t.Limits.Concurrency = n }
		}),
		"key_rate": option(options, value.rate, func(every time.Duration) quern.Option {
			return func(t *quern.Task) { t.Limits.Every = every }
		}),
	}
}

func option[T any](options *[]quern.Option, read func(value) (T, error), with func(T) quern.Option) func(value) error {
	return func(v value) error {
		setting, err := read(v)
		*options = append(*options, with(setting))
		return err
	}
}

func readHandler(kind string, v value) (Handler, error) {
	h := Handler{Place: v.place()}
	var options []quern.Option
	known := fields{
		"backoff":       into(&h.Backoff, listOf(value.duration)),
		"sql":           into(&h.SQL, listOf(value.sql)),
		"exec":          into(&h.Exec.Args, value.arguments),
		"dir":           into(&h.Exec.Dir, value.filled),
		"env":           into(&h.Exec.Env, value.pairs),
		"release_delay": into(&h.Exec.ReleaseDelay, value.duration),
		"http":          into(&h.HTTP.URL, value.filled),
		"headers":       into(&h.HTTP.Headers, value.pairs),
		"secret":        into(&h.HTTP.Secret, value.filled),
	}
	maps.Copy(known, optionFields(&options))
	if err := v.fields(known); err != nil {
		return h, err
	}

	isSQL, isExec, isHTTP := len(h.SQL) > 0, len(h.Exec.Args) > 0, h.HTTP.URL != ""
	switch {
	case !isSQL && !isExec && !isHTTP || isSQL && isExec || isSQL && isHTTP || isExec && isHTTP:
		return h, v.errorf("a handler needs exactly one of sql, exec and http")
	case !isExec && (h.Exec.Dir != "" || h.Exec.Env != nil || h.Exec.ReleaseDelay != 0):
		return h, v.errorf("dir, env and release_delay belong to an exec handler")
	case !isHTTP && (h.HTTP.Headers != nil || h.HTTP.Secret != ""):
		return h, v.errorf("headers and secret belong to an http handler")
	}
	if !filepath.IsAbs(h.Exec.Dir) {
		h.Exec.Dir = filepath.Join(filepath.Dir(v.file), h.Exec.Dir)
	}
	h.Kind = quern.Define[quern.Raw](kind, options...)
	if err := h.Kind.New(nil).Validate(); err != nil {
		return h, v.errorf("%w", err)
	}
	return h, nil
}

func (v value) arguments() ([]string, error) {
	if v.node.Kind == yaml.ScalarNode && strings.ContainsAny(v.node.Value, " \t") {
		return nil, v.errorf("no shell reads this, so write a list of the program and its arguments, as in [php, send_mail.php]")
	}
	return listOf(value.text)(v)
}

// pairs reads a mapping of text to text.
func (v value) pairs() (map[string]string, error) {
	entries, err := v.entries()
	pairs := map[string]string{}
	for _, e := range entries {
		if err == nil {
			pairs[e.key.node.Value], err = e.value.text()
		}
	}
	return pairs, err
}
