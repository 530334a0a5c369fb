package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/quern-queue/quern"
)

// Enqueue inserts valid tasks, all or none, and returns their ids once they are committed.
func (s *Store) Enqueue(ctx context.Context, tasks []quern.Task) ([]int64, error) {
	return s.enqueue(ctx, tasks, false)
}

// EnqueueAtOnce is Enqueue, except that it returns ErrKeyBusy in place of waiting for another transaction's unique key.
func (s *Store) EnqueueAtOnce(ctx context.Context, tasks []quern.Task) ([]int64, error) {
	return s.enqueue(ctx, tasks, slices.ContainsFunc(tasks, func(t quern.Task) bool { return t.UniqueKey != "" }))
}

func (s *Store) enqueue(ctx context.Context, tasks []quern.Task, impatient bool) (ids []int64, err error) {
	for tries := 1; ; tries++ {
		err = s.onConn(ctx, func(conn *sql.Conn) (err error) {
			ids, err = s.enqueueOn(ctx, conn, tasks, impatient)
			return err
		})
		if err == nil {
			return ids, nil
		}
		// These leave nothing behind. A deadlock takes someone else's range locks, or a race for a unique key.
		if tries == 30 || !isAny(err, erDeadlock, erRecordChanged) && !isReadOnly(err) {
			return nil, err
		}
	}
}

func (s *Store) enqueueOn(ctx context.Context, conn *sql.Conn, tasks []quern.Task, impatient bool) (ids []int64, err error) {
	// One round trip, if the session is like the last. Any pooled session may differ, so the statement checks.
	if usual := *cmp.Or(s.usual.Load(), &defaultSettings); usual.autocommit && fitsOneStatement(tasks) {
		ids, err = (&Inserter{on: conn, assumed: &usual}).Insert(ctx, tasks)
		in := Inserter{on: conn}
		if !IsRefusal(err) || in.readSettings(ctx) != nil || in.settings.autocommit && in.settings.idStep == usual.idStep {
			return ids, err
		}
		s.usual.Store(in.settings)
	}
	var options *sql.TxOptions
	if impatient {
		options = seesUncommitted
	}
	err = transactOn(ctx, conn, options, func(tx Session) (err error) {
		ids, err = (&Inserter{on: tx, impatient: impatient}).Insert(ctx, tasks)
		return err
	})
	return ids, err
}

// EnqueueAll commits everything that fill inserts, or nothing.
func (s *Store) EnqueueAll(ctx context.Context, fill func(*Inserter) error) error {
	return s.onConn(ctx, func(conn *sql.Conn) error {
		return transactOn(ctx, conn, nil, func(tx Session) error { return fill(&Inserter{on: tx}) })
	})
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
	return inSavepoint(ctx, tx, "quern_enqueue", func() error { return fill(&Inserter{on: tx, oldSnapshot: true}) })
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
