package store

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/quern-queue/quern"
)

// taskColumn is a column of task_queue that an INSERT may name.
type taskColumn struct {
	name string
	// needed reports whether the column's default is wrong for a task. nil means always.
	needed func(*quern.Task) bool
	write  func(out []byte, t *quern.Task) []byte
}

// The server spends its time by the value, so a statement names only the columns that one of its tasks needs.
var taskColumns = []taskColumn{
	{"queue", func(t *quern.Task) bool { return t.Queue != quern.DefaultQueue },
		func(out []byte, t *quern.Task) []byte { return appendText(out, []byte(t.Queue)) }},
	{"kind", nil, func(out []byte, t *quern.Task) []byte { return appendText(out, []byte(t.Kind)) }},
	{"status", func(t *quern.Task) bool { return initialStatus(t) != "'pending'" },
		func(out []byte, t *quern.Task) []byte { return append(out, initialStatus(t)...) }},
	{"params", nil, appendParams},
	{"available_at", func(t *quern.Task) bool { return t.Delay > 0 || !t.At.IsZero() },
		func(out []byte, t *quern.Task) []byte { return append(out, availableAt(t)...) }},
	optional("params_base64", false, func(t *quern.Task) bool { return !utf8.Valid(t.Params) }),
	optional("priority", quern.DefaultPriority, func(t *quern.Task) uint32 { return t.Priority }),
	optional("delay_seconds", 0, func(t *quern.Task) int64 { return seconds(max(t.Delay, 0)) }),
	optional("max_attempts", 0, func(t *quern.Task) int { return t.MaxAttempts }),
	optional("timeout_seconds", 0, func(t *quern.Task) int64 { return seconds(t.Timeout) }),
	optional("on_failure", null, func(t *quern.Task) fragment { return orNull(t.OnFailure) }),
	optional("batch_id", null, func(t *quern.Task) fragment { return orNull(t.BatchID) }),
	optional("unique_key", null, func(t *quern.Task) fragment { return orNull(t.UniqueKey) }),
	optional("unique_until", null, func(t *quern.Task) fragment {
		if t.UniqueFor == 0 {
			return null
		}
		return bind("UTC_TIMESTAMP(6) + ?", t.UniqueFor)
	}),
	optional("order_key", null, func(t *quern.Task) fragment { return orNull(t.OrderKey) }),
	optional("limit_key", null, func(t *quern.Task) fragment { return orNull(t.LimitKey) }),
	optional("max_running", null, func(t *quern.Task) fragment { return orNull(t.Limits.Concurrency) }),
	optional("start_every_us", null, func(t *quern.Task) fragment { return everyMicros(t.Limits.Every) }),
	optional("waits", false, waits),
	optional("meta", null, func(t *quern.Task) fragment {
		if len(t.Meta) == 0 {
			return null
		}
		meta, _ := json.Marshal(t.Meta) // a map of strings always encodes
		return bind("?", string(meta))
	}),
}

func optional[T comparable](name string, byDefault T, value func(*quern.Task) T) taskColumn {
	return taskColumn{name,
		func(t *quern.Task) bool { return value(t) != byDefault },
		func(out []byte, t *quern.Task) []byte { return appendLiteral(out, value(t)) }}
}

// appendInsert writes INSERT INTO task_queue (kind, params, ...) VALUES (...), (...). The server refuses it unless
// guard, if there is one, holds.
func appendInsert(out []byte, tasks []quern.Task, guard fragment) []byte {
	var columns []*taskColumn
	for c := range taskColumns {
		column := &taskColumns[c]
		needed := column.needed == nil || guard != "" && column.name == "status"
		for i := 0; i < len(tasks) && !needed; i++ {
			needed = column.needed(&tasks[i])
		}
		if needed {
			columns = append(columns, column)
		}
	}
	out = append(out, "INSERT INTO task_queue ("...)
	for _, column := range columns {
		out = append(append(out, column.name...), ',')
	}
	out = append(out[:len(out)-1], ") VALUES "...)
	for i := range tasks {
		out = append(out, '(')
		for _, column := range columns {
			if i == 0 && guard != "" && column.name == "status" { // an unknown status is refused in every SQL mode
				out = append(out, bind("IF(?, ?, 'another session'),", guard, initialStatus(&tasks[i]))...)
				continue
			}
			out = append(column.write(out, &tasks[i]), ',')
		}
		out = append(out[:len(out)-1], "),"...)
	}
	return out[:len(out)-1]
}

func availableAt(t *quern.Task) fragment {
	switch {
	case !t.At.IsZero():
		return bind("?", t.At.Add(time.Microsecond-1)) // rounds up, so that the job is never early
	case t.Delay > 0:
		return bind("UTC_TIMESTAMP(6) + ?", t.Delay)
	}
	return "UTC_TIMESTAMP(6)"
}

func waits(t *quern.Task) bool { return len(t.After)+len(t.AfterSteps) > 0 }

// initialStatus is readyStatus for a row that is being inserted.
func initialStatus(t *quern.Task) fragment {
	due := fragment("'pending'")
	if t.LimitKey != "" {
		due = "'blocked'"
	}
	switch {
	case t.OrderKey != "" || waits(t):
		return "'blocked'"
	case !t.At.IsZero():
		return bind("IF(? > UTC_TIMESTAMP(6), 'delayed', ?)", availableAt(t), due)
	case t.Delay > 0:
		return "'delayed'"
	}
	return due
}

func appendParams(out []byte, t *quern.Task) []byte {
	switch {
	case len(t.Params) == 0:
		return append(out, null...) // JSON_EXTRACT accepts NULL, and fails a whole query on ''
	case utf8.Valid(t.Params):
		return appendText(out, t.Params)
	}
	return appendText(out, base64.StdEncoding.AppendEncode(nil, t.Params))
}

func decodeParams(stored []byte, isBase64 bool) (quern.Raw, error) {
	if !isBase64 {
		return stored, nil
	}
	params, err := base64.StdEncoding.AppendDecode(nil, stored)
	if err != nil {
		return stored, fmt.Errorf("params_base64 is set, but params are not base64: %w", err)
	}
	return params, nil
}

// decodeMeta makes nothing of what is damaged: a job is worth more than its trace.
func decodeMeta(stored []byte) map[string]string {
	if stored == nil {
		return nil
	}
	var meta map[string]string
	if json.Unmarshal(stored, &meta) != nil {
		return nil
	}
	return meta
}
