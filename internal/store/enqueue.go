package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/quern-queue/quern"
)

// Enqueue inserts valid tasks, all or none, and returns their ids once they are committed.
func (s *Store) Enqueue(ctx context.Context, tasks []quern.Task) ([]int64, error) {
	for tries := 1; ; tries++ {
		// Both leave nothing behind. A deadlock takes someone else's range locks.
		if ids, err := s.enqueue(ctx, tasks); tries == 10 || !isAny(err, erDeadlock) && !isReadOnly(err) {
			return ids, err
		}
	}
}

func (s *Store) enqueue(ctx context.Context, tasks []quern.Task) (ids []int64, err error) {
	err = s.onConn(ctx, func(conn *sql.Conn) error {
		// One round trip, if the session commits by itself. Any pooled session may not, so the statement checks.
		alone := fitsOneStatement(tasks) && !s.autocommitOff.Load()
		if alone {
			ids, err = (&Inserter{on: conn, mustAutocommit: true}).Insert(ctx, tasks)
			if !IsRefusal(err) || IsMistake(err) {
				return err
			}
		}
		err := insertInTransaction(ctx, conn, func(in *Inserter) (err error) {
			ids, err = in.Insert(ctx, tasks)
			return err
		})
		if alone && err == nil {
			s.autocommitOff.Store(true)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return ids, nil
}

// EnqueueAll commits everything that fill inserts, or nothing.
func (s *Store) EnqueueAll(ctx context.Context, fill func(*Inserter) error) error {
	return s.onConn(ctx, func(conn *sql.Conn) error { return insertInTransaction(ctx, conn, fill) })
}

// EnqueueIn is Enqueue within a caller's transaction. After an error it has added nothing to the transaction.
func EnqueueIn(ctx context.Context, tx Session, tasks []quern.Task) (ids []int64, err error) {
	if fitsOneStatement(tasks) {
		return (&Inserter{on: tx}).Insert(ctx, tasks)
	}
	err = EnqueueAllIn(ctx, tx, func(in *Inserter) (err error) {
		ids, err = in.Insert(ctx, tasks)
		return err
	})
	if err != nil {
		return nil, err
	}
	return ids, nil
}

// EnqueueAllIn is EnqueueAll within a caller's transaction, which it leaves as it found it unless fill succeeds.
func EnqueueAllIn(ctx context.Context, tx Session, fill func(*Inserter) error) error {
	return inSavepoint(ctx, tx, "quern_enqueue", func() error { return fill(&Inserter{on: tx}) })
}

func insertInTransaction(ctx context.Context, conn *sql.Conn, fill func(*Inserter) error) error {
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return Explain(err)
	}
	defer tx.Rollback()
	if err := fill(&Inserter{on: tx}); err != nil {
		return err
	}
	return Explain(tx.Commit())
}

// onConn runs work on one connection.
func (s *Store) onConn(ctx context.Context, work func(*sql.Conn) error) error {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return Explain(err)
	}
	defer conn.Close()
	err = work(conn)
	DropIfReadOnly(conn, err)
	if errors.Is(err, sql.ErrTxDone) && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// DropIfReadOnly reports whether err says that the server is read-only, as the old primary is after a failover.
// If so conn leaves its pool, so that the next one is dialled anew. Its transaction must have ended.
func DropIfReadOnly(conn *sql.Conn, err error) bool {
	if isReadOnly(err) {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn })
	}
	return isReadOnly(err)
}
