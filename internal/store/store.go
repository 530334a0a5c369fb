// Package store holds every SQL statement on Quern's tables.
//
// Order of locks: a transaction first locks rows of task_queue with SKIP LOCKED, then writes only those rows, by
// primary key, and then side tables. So no statement of a worker's waits for a job's row while it holds another.
// Only an enqueue with a unique key waits: for its keys, in order, and then for the jobs that hold them.
//
// Statements do not depend on the session's character set, time zone, SQL mode or driver options, because many run on
// an application's own connections: values go in as literals (see bind), text comes back as bytes, and times come
// back as integers.
package store

import (
	"cmp"
	"context"
	"database/sql"
	"sync/atomic"
)

// Store runs Quern's statements on one pool.
type Store struct {
	db *sql.DB
	// txOptions asks for READ COMMITTED, unless the pool's sessions already have it and a round trip can be saved.
	txOptions *sql.TxOptions
	// usual is what was last found of a session of the pool. It is nil until one has differed from the default.
	usual atomic.Pointer[sessionSettings]
}

// New returns a store on a pool that belongs to someone else. It leaves the pool's sessions as it finds them.
func New(db *sql.DB) *Store {
	return &Store{db: db, txOptions: &sql.TxOptions{Isolation: sql.LevelReadCommitted}}
}

// Session is a pool, a connection or a transaction.
type Session interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// transact commits what work does, or nothing. After an error from the commit itself, either may have happened.
func (s *Store) transact(ctx context.Context, work func(tx Session) error) error {
	return transactOn(ctx, s.db, s.txOptions, work)
}

// seesUncommitted is for a transaction that must know what open ones have inserted. It locks as READ COMMITTED does.
var seesUncommitted = &sql.TxOptions{Isolation: sql.LevelReadUncommitted}

// beginner is a pool or a connection.
type beginner interface {
	BeginTx(ctx context.Context, options *sql.TxOptions) (*sql.Tx, error)
}

func transactOn(ctx context.Context, on beginner, options *sql.TxOptions, work func(tx Session) error) error {
	tx, err := on.BeginTx(ctx, options)
	if err != nil {
		return Explain(err)
	}
	defer tx.Rollback()
	if err := work(tx); err != nil {
		return err
	}
	return Explain(tx.Commit())
}

// read returns what look does. On someone else's pool it takes a transaction, so that none is left open, with an
// ageing snapshot, if autocommit is off.
func read[T any](ctx context.Context, s *Store, look func(on Session) (T, error)) (result T, err error) {
	if s.txOptions == nil {
		return look(s.db)
	}
	err = s.transact(ctx, func(tx Session) (err error) {
		result, err = look(tx)
		return err
	})
	return result, err
}

// readRows is read for one query.
func readRows[T any](ctx context.Context, s *Store, statement fragment, columns func(*T) []any) ([]T, error) {
	return read(ctx, s, func(on Session) ([]T, error) { return query(ctx, on, statement, columns) })
}

// change commits one statement, and returns the number of rows it changed.
func (s *Store) change(ctx context.Context, statement fragment) (int64, error) {
	return read(ctx, s, func(on Session) (int64, error) { return exec(ctx, on, statement) })
}

// inSavepoint undoes what work does in tx, unless it returns nil.
func inSavepoint(ctx context.Context, tx Session, name fragment, work func() error) (err error) {
	if _, err := exec(ctx, tx, "SAVEPOINT "+name); err != nil {
		return err
	}
	kept := false
	defer func() {
		if kept {
			return
		}
		if _, undo := exec(context.WithoutCancel(ctx), tx, "ROLLBACK TO SAVEPOINT "+name); undo != nil {
			err = txLost{cmp.Or(err, undo)}
		}
	}()
	err = work()
	kept = err == nil
	return err
}

// exec runs a statement and returns the number of rows it changed.
func exec(ctx context.Context, on Session, statement fragment) (int64, error) {
	result, err := on.ExecContext(ctx, string(statement))
	if err != nil {
		return 0, Explain(err)
	}
	return result.RowsAffected()
}

// execRows runs statement, whose one ? stands for rows, as often as it takes to keep within any server's packet.
func execRows(ctx context.Context, on Session, statement fragment, rows []fragment) error {
	for len(rows) > 0 {
		n, size := 1, len(rows[0])
		for ; n < len(rows) && size+len(rows[n]) < smallStatement; n++ {
			size += len(rows[n]) + 1
		}
		if _, err := exec(ctx, on, bind(statement, list(rows[:n]))); err != nil {
			return err
		}
		rows = rows[n:]
	}
	return nil
}

// query runs a statement and returns its rows. columns lists where in a T each column goes.
func query[T any](ctx context.Context, on Session, statement fragment, columns func(*T) []any) ([]T, error) {
	return appendRows(ctx, nil, on, statement, columns)
}

// appendRows is query for a caller that knows how many rows to expect.
func appendRows[T any](ctx context.Context, all []T, on Session, statement fragment, columns func(*T) []any) ([]T, error) {
	rows, err := on.QueryContext(ctx, string(statement))
	if err != nil {
		return nil, Explain(err)
	}
	defer rows.Close()
	var row T
	targets := columns(&row)
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, Explain(rows.Err())
}

// queryRow is query for a statement that returns exactly one row.
func queryRow(ctx context.Context, on Session, statement fragment, targets ...any) error {
	rows, err := query(ctx, on, statement, func(*struct{}) []any { return targets })
	if err == nil && len(rows) == 0 {
		return sql.ErrNoRows
	}
	return err
}

// only is the columns of a statement that has one.
func only[T any](value *T) []any { return []any{value} }
