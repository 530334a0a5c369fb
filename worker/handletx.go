package worker

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/outcome"
	"github.com/quern-queue/quern/internal/store"
)

// HandleTx is [Handle] for a handler whose effect is in the same database. Its writes through tx and the job's
// completion commit together, so on InnoDB tables they happen exactly once, through any crash. If it returns
// anything but nil they are rolled back.
//
// The handler must not commit or run DDL, which commits too: the job then fails at once, saying so.
// Each running job takes a connection of [Worker.DB].
// The wait for one does not count against the job's timeout.
func HandleTx[T any](w *Worker, kind quern.Kind[T], handle func(ctx context.Context, tx *sqlx.Tx, job *Job[T]) error, options ...Option) {
	Handle(w, kind, func(ctx context.Context, job *Job[T]) error {
		if job.attempt == nil {
			return errors.New("a middleware replaced the context: derive the new one from it")
		}
		return job.attempt.onConn(ctx, w.db, func(tx *sqlx.Tx) error { return handle(ctx, tx, job) })
	}, options...)
}

// TrustTx spares a [HandleTx] handler the two round trips that check whether it has ended its transaction.
// Use it only if the handler never commits, runs no DDL and returns every error that its statements get.
func TrustTx() Option { return func(h *handler) { h.trusted = true } }

// onConn is transact on a connection of db.
func (a *attempt) onConn(ctx context.Context, db *sqlx.DB, handle func(*sqlx.Tx) error) error {
	a.inTx.Store(true)
	a.ownTime.Store(true)
	defer a.ownTime.Store(false)
	conn, err := db.Connx(ctx)
	if err != nil {
		return a.trouble(ctx, store.Explain(err))
	}
	defer conn.Close()
	if err = a.transact(ctx, conn, handle); store.DropIfReadOnly(conn.Conn, err) {
		return a.trouble(ctx, err)
	}
	return err
}

// transact runs handle and completes the job in one transaction, which the end of ctx rolls back.
func (a *attempt) transact(ctx context.Context, conn *sqlx.Conn, handle func(*sqlx.Tx) error) error {
	tx, err := conn.BeginTxx(ctx, nil)
	if err != nil {
		return a.trouble(ctx, store.Explain(err))
	}
	defer tx.Rollback()
	// own runs statements of Quern's, which must not wait for the job's timeout if the connection has gone silent.
	own := func(run func(context.Context, store.Session) error) error {
		ctx, cancel := context.WithTimeout(ctx, a.node.Lease)
		defer cancel()
		return run(ctx, tx)
	}
	check := store.KeepAlive // which fails if the connection is lost
	if !a.handler.trusted {
		if err := own(store.MarkTx); err != nil {
			return a.trouble(ctx, err)
		}
		check = store.CheckTx
	}
	if err := a.touch(); err != nil {
		return a.trouble(ctx, err)
	}

	a.ownTime.Store(false)
	if err := handle(tx); err != nil || !a.handler.trusted {
		state := own(func(ctx context.Context, tx store.Session) error {
			if err != nil && store.WasRolledBack(ctx, tx, err) {
				return nil
			}
			return check(ctx, tx)
		})
		if err := judge(ctx, err, state); err != nil {
			return err
		}
	}
	a.ownTime.Store(true)
	err = own(func(ctx context.Context, tx store.Session) (err error) {
		a.woke, err = store.CompleteIn(ctx, tx, store.Result{Claim: a.job.Claim, Duration: time.Since(a.started), Notes: a.notes(true)})
		return err
	})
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

// judge returns what a handler's error, or nil, amounts to. state is the error, if any, of checking its transaction.
func judge(ctx context.Context, err, state error) error {
	switch {
	case ctx.Err() != nil:
		return cmp.Or(err, context.Cause(ctx))
	case state == nil:
		return err
	case errors.Is(state, store.ErrTxEnded), errors.Is(state, sql.ErrTxDone) && err == nil:
		return Permanent(errors.Join(store.ErrTxEnded, err))
	case errors.Is(state, sql.ErrTxDone): // a deferred Rollback, out of habit
		return err
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled), errors.As(err, new(*outcome.Verdict)):
		return err // the driver drops the connection when a context of the handler's own ends
	default:
		return outcome.ConnectionLost{Err: cmp.Or(err, state)}
	}
}

func (a *attempt) trouble(ctx context.Context, err error) error {
	a.node.Trouble.Check(ctx, "run a handler's transaction", err)
	return outcome.OwnTrouble{Err: err}
}
