package store

import (
	"context"
	"errors"
	"slices"
)

var (
	// ErrNotOwned means that a claim no longer owns its job: someone cancelled, deleted, reset or rescued it.
	ErrNotOwned = errors.New("the job is no longer held by this worker")

	// ErrTxEnded means that a handler's transaction was not the same at its end as at its start.
	ErrTxEnded = errors.New("the handler ended its transaction, by a COMMIT, a ROLLBACK, DDL or a deadlock that it " +
		"did not return, so its writes may have landed: check them, and leave the transaction to Quern")
)

// MarkTx marks the start of a transaction that a handler is about to use. The mark goes when the transaction ends.
func MarkTx(ctx context.Context, tx Session) error {
	_, err := exec(ctx, tx, `SAVEPOINT quern_handler`)
	return err
}

// WasRolledBack reports whether the server itself ended tx, as it does to the loser of a deadlock. err is what the
// handler made of that, which need not wrap the server's error.
func WasRolledBack(ctx context.Context, tx Session, err error) bool {
	rollsBack := []uint16{erDeadlock, erRecordChanged, erLockWaitTimeout} // the last under innodb_rollback_on_timeout
	if isAny(err, rollsBack...) {
		return true
	}
	var level, message string
	codes, _ := query(ctx, tx, `SHOW ERRORS`, func(code *uint16) []any { return []any{&level, code, &message} }) // CheckTx tells of a broken session
	return slices.ContainsFunc(codes, func(code uint16) bool { return slices.Contains(rollsBack, code) })
}

// CheckTx returns ErrTxEnded unless the session is still in the transaction that MarkTx marked.
func CheckTx(ctx context.Context, tx Session) error {
	_, err := exec(ctx, tx, `RELEASE SAVEPOINT quern_handler`)
	if isAny(err, erNoSavepoint) {
		return ErrTxEnded
	}
	return err
}

// CompleteIn completes a job within its handler's transaction, or returns ErrNotOwned.
// It reports whether Admit has something to do once that has committed.
func CompleteIn(ctx context.Context, tx Session, result Result) (woke bool, err error) {
	results := []Result{result}
	n, err := complete(ctx, tx, results, fence(results)+" AND NOT "+inFlow)
	if woke = err == nil && n == 0; woke {
		if n, err = complete(ctx, tx, results, fence(results)); err == nil && n == 0 {
			return false, ErrNotOwned
		}
		if err == nil {
			err = wakeInFlow(ctx, tx, []int64{result.ID})
		}
	}
	if err != nil {
		return false, err
	}
	return woke, keepNotes(ctx, tx, results)
}
