package quern

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Raw is the params type for bytes that are stored and returned as they are, with no encoding.
type Raw []byte

// Kind is a sort of job whose params are a T. Declare it once and share it between producers and workers.
type Kind[T any] struct {
	defaults Task
}

// Define declares a kind. Its params are encoded with encoding/json, unless T is [Raw].
// The options are defaults for its tasks, and for its jobs that were inserted by plain SQL.
//
// A bad name or option is reported when a task is enqueued, and by the Run of a worker that handles the kind.
func Define[T any](name string, options ...Option) Kind[T] {
	defaults := Task{Kind: name, Queue: DefaultQueue, Priority: DefaultPriority}.with(options)
	if defaults.Delay != 0 || !defaults.At.IsZero() {
		defaults.err = fmt.Errorf("kind %q has Delay or At, which belong to one task: pass them to New", name)
	}
	if defaults.BatchID != 0 || defaults.Step != "" || len(defaults.After)+len(defaults.AfterSteps) > 0 {
		defaults.err = fmt.Errorf("kind %q has InBatch, After or a step, which belong to one task: pass them to New", name)
	}
	return Kind[T]{defaults}
}

// Name returns what the kind's jobs hold in the column kind.
func (k Kind[T]) Name() string { return k.defaults.Kind }

// Raw returns the same kind, with the same defaults, for params that are already encoded.
func (k Kind[T]) Raw() Kind[Raw] { return Kind[Raw](k) }

// New returns a task of this kind. The options override the kind's.
// If params cannot be encoded, enqueueing the task says so.
func (k Kind[T]) New(params T, options ...Option) Task {
	task := k.defaults.with(options)
	if raw, ok := any(params).(Raw); ok {
		task.Params = bytes.Clone(raw)
		return task
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false) // people read params in SQL clients
	if err := encoder.Encode(params); err != nil {
		task.err = fmt.Errorf("params of kind %q cannot be encoded: %w", task.Kind, err)
	}
	task.Params = bytes.TrimSuffix(encoded.Bytes(), []byte("\n"))
	return task
}

// Decode is the inverse of the encoding that New applies. Empty params decode to the zero T.
func (k Kind[T]) Decode(encoded Raw) (T, error) {
	var params T
	if raw, ok := any(&params).(*Raw); ok {
		*raw = encoded
	} else if len(encoded) > 0 {
		if err := json.Unmarshal(encoded, &params); err != nil {
			return params, fmt.Errorf("params do not decode into %T: %w", params, err)
		}
	}
	return params, nil
}
