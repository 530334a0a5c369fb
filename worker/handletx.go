package worker

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
)

// HandleTx is [Handle] for a handler whose effect is in the same database. Its writes through tx and the job's
// completion commit together, so on InnoDB tables they happen exactly once, through any crash. If it returns
// anything but nil they are rolled back.
//
// The handler must not commit or run DDL, which commits too: the job then fails at once, saying so.
// Each running job takes a connection of [Worker.DB]; the wait for one does not count against its timeout.
func HandleTx[T any](w *Worker, kind quern.Kind[T], handle func(ctx context.Context, tx *sqlx.Tx, job *Job[T]) error, options ...Option) {
	Handle(w, kind, func(ctx context.Context, job *Job[T]) error {
		if job.attempt == nil {
			return errors.New("a middleware replaced the context: derive the new one from it")
		}
		return job.attempt.transact(ctx, w.db, func(tx *sqlx.Tx) error { return handle(ctx, tx, job) })
	}, options...)
}

// transact runs handle and completes the job in one transaction, which the end of ctx rolls back.
func (a *attempt) transact(ctx context.Context, db *sqlx.DB, handle func(*sqlx.Tx) error) error {
	a.ownTime.Store(true)
	defer a.ownTime.Store(false)
	tx, err := db.BeginTxx(ctx, nil)
	if err != nil {
		return a.trouble(ctx, store.Explain(err))
	}
	defer tx.Rollback()
	if err := store.MarkTx(ctx, tx); err != nil {
		return a.trouble(ctx, err)
	}
	if err := a.touch(); err != nil {
		return a.trouble(ctx, err)
	}

	a.ownTime.Store(false)
	if err := handle(tx); err != nil {
		if rollback := tx.Rollback(); rollback != nil && !errors.Is(rollback, sql.ErrTxDone) && ctx.Err() == nil {
			return connectionLost{err}
		}
		return err
	}

	switch err := store.CheckTx(ctx, tx); {
	case err == nil:
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, store.ErrTxEnded), errors.Is(err, sql.ErrTxDone):
		return Permanent(store.ErrTxEnded)
	default:
		return connectionLost{err}
	}
	a.ownTime.Store(true)
	err = store.CompleteIn(ctx, tx, store.Result{Claim: a.job.Claim, Duration: time.Since(a.started)})
	if err == nil {
		// If the reply is lost the job is handed back, which does nothing if the commit landed.
		err = store.Explain(tx.Commit())
	}
	if errors.Is(err, store.ErrNotOwned) {
		// Either someone took the job away, and the worker would soon have heard, or the pool is on another database.
		return a.trouble(ctx, fmt.Errorf("job %d is not this worker's in the database of Config.DB, so its writes are rolled back: %w", a.job.ID, err))
	}
	if err != nil {
		return a.trouble(ctx, err)
	}
	a.committed.Store(true)
	return nil
}

func (a *attempt) trouble(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		a.node.Report("run a handler's transaction", err)
	}
	return ownTrouble{err}
}

// ownTrouble is an error from one of Quern's statements. It is never charged to the job.
type ownTrouble struct{ error }

func (e ownTrouble) Unwrap() error { return e.error }

// connectionLost is a handler's error in a transaction whose connection broke. Like a crash it spends no attempt and
// counts as a rescue, so that a job that breaks its connection every time does come to an end.
type connectionLost struct{ error }

func (e connectionLost) Unwrap() error { return e.error }
