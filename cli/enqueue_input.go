package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"slices"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/usersql"
	"github.com/quern-queue/quern/producer"
)

// tasks returns what the arguments and flags say is to be enqueued.
func (e *enqueueing) tasks(ctx context.Context, args []string) (_ iter.Seq2[quern.Task, error], release func(), err error) {
	if e.given("workflow") {
		return e.fileTasks(e.workflow, e.step)
	}
	template := e.kind(args[0]).New(nil, e.options...)
	if err := template.Validate(); err != nil {
		return nil, nil, misuse{err}
	}
	switch {
	case e.given("from-file"):
		return e.fileTasks(e.fromFile, func(line []byte) (quern.Task, error) {
			task := template
			task.Params = line
			return task.Keyed() // here, so that an error has the line's number
		})
	case e.given("from-sql"):
		var query usersql.Query
		statement, err := usersql.ParseSelect(e.fromSQL)
		if err == nil {
			query, err = statement.Bind(nil)
		}
		if err != nil {
			return nil, nil, misusef("--from-sql: %w", err)
		}
		return usersql.Tasks(ctx, e.pool, query, template), func() {}, nil
	case len(args) > 1:
		template.Params, err = readParams(e.cmd.InOrStdin(), args[1], e.raw)
	}
	return producer.Tasks(template), func() {}, err
}

func (e *enqueueing) fileTasks(path string, taskOf func([]byte) (quern.Task, error)) (_ iter.Seq2[quern.Task, error], release func(), _ error) {
	if path == "-" {
		return lines(e.cmd.InOrStdin(), "standard input", e.raw, taskOf), func() {}, nil
	}
	file, err := os.Open(path)
	return lines(file, path, e.raw, taskOf), func() { _ = file.Close() }, err
}

// step reads a line of a workflow.
func (e *enqueueing) step(line []byte) (quern.Task, error) {
	var step struct {
		Step, Kind string
		Params     json.RawMessage
		After      []string
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&step); err != nil {
		return quern.Task{}, fmt.Errorf(`a step is an object with "kind", and any of "params", "step" (its name) and "after" (a list of names): %w`, err)
	}
	task := e.kind(step.Kind).New(quern.Raw(step.Params), append(slices.Clip(e.options), quern.Step(step.Step), quern.AfterSteps(step.After...))...)
	return task, task.Validate()
}
