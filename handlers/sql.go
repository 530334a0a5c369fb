// Package handlers has ready-made handlers, for jobs whose work is some SQL, a program or an HTTP request.
//
// What they run is fixed when they are made. A job's row supplies only data.
package handlers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/jmoiron/sqlx"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/usersql"
	"github.com/quern-queue/quern/worker"
)

type rawJob = worker.Job[quern.Raw]

var (
	endsTransaction = regexp.MustCompile(`^(ALTER|ANALYZE|BEGIN|COMMIT|CREATE|DROP|FLUSH|GRANT|LOCK|OPTIMIZE|RENAME|REPAIR|REVOKE|ROLLBACK|START|TRUNCATE)\b`)
	onlyData        = regexp.MustCompile(`^(INSERT|UPDATE|DELETE|REPLACE|SELECT|WITH|DO)\b`)
	leavesItOpen    = regexp.MustCompile(`^(CREATE TEMPORARY|DROP TEMPORARY|ROLLBACK TO|BEGIN NOT)$`)
)

// SQL registers a handler that runs statements in order, and commits them together with the job's completion.
// Each text may hold several, with semicolons between them.
//
// :name stands for that key of the params, which must be a JSON object, and :a.b for a key of a nested one.
// Integers and decimals stay exact, and an array in "IN (:name)" becomes the list. A job that lacks a key fails at
// once, as do all jobs if a statement would end the transaction.
func SQL(w *worker.Worker, kind quern.Kind[quern.Raw], texts []string, options ...worker.Option) error {
	var statements []usersql.Statement
	needsParams := false
	for _, text := range texts {
		parsed, err := usersql.Parse(text)
		if err != nil {
			return err
		}
		statements = append(statements, parsed...)
	}
	if len(statements) == 0 {
		return errors.New("the SQL is empty")
	}
	var refusal error
	for _, s := range statements {
		needsParams = needsParams || s.HasPlaceholders()
		if endsTransaction.MatchString(s.Verb) && !leavesItOpen.MatchString(s.Verb) {
			refusal = fmt.Errorf("%s would end the transaction that completes the job, so nothing was run: remove it, or run it from an exec handler", s.Verb)
		}
	}
	if !slices.ContainsFunc(statements, func(s usersql.Statement) bool { return !onlyData.MatchString(s.Verb) }) {
		options = append(slices.Clip(options), worker.TrustTx())
	}

	worker.HandleTx(w, kind, func(ctx context.Context, tx *sqlx.Tx, job *rawJob) error {
		if refusal != nil {
			return worker.Permanent(refusal)
		}
		var values usersql.Values
		if needsParams && len(job.Params) > 0 {
			if json.Unmarshal(job.Params, &values) != nil {
				return worker.Permanent(errors.New("params must be a JSON object"))
			}
		}
		for i, statement := range statements {
			query, err := statement.Bind(values)
			if err != nil {
				return worker.Permanent(err)
			}
			if _, err := tx.ExecContext(ctx, query.SQL, query.Args...); err != nil {
				return fmt.Errorf("statement %d: %w", i+1, err)
			}
		}
		return nil
	}, options...)
	return nil
}
