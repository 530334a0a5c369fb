package store

import (
	"context"
	"errors"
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

// CheckTx returns ErrTxEnded unless the session is still in the transaction that MarkTx marked.
func CheckTx(ctx context.Context, tx Session) error {
	_, err := exec(ctx, tx, `RELEASE SAVEPOINT quern_handler`)
	if isAny(err, erNoSavepoint) {
		return ErrTxEnded
	}
	return err
}

// CompleteIn completes a job within its handler's transaction, or returns ErrNotOwned.
func CompleteIn(ctx context.Context, tx Session, result Result) error {
	results := []Result{result}
	n, err := complete(ctx, tx, results, fence(results))
	if err == nil && n == 0 {
		return ErrNotOwned
	}
	return err
}
