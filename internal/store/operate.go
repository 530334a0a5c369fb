package store

import (
	"context"
	"time"

	"github.com/quern-queue/quern"
)

// Operation is something that a person does to jobs.
type Operation struct {
	// From lists the statuses that it applies to, each before those that a job may move on to.
	From  []quern.Status
	apply func(ctx context.Context, tx Session, ids []int64) error
}

// The operations.
var (
	// Retry lets jobs run now. Those that had finished get fresh attempts, and keep their checkpoints.
	Retry = Operation{
		[]quern.Status{quern.Failed, quern.Buried, quern.Cancelled, quern.Delayed},
		func(ctx context.Context, tx Session, ids []int64) error {
			return operate(ctx, tx, ids, true, `
				attempts = IF(status = 'delayed', attempts, 0), rescues = 0, available_at = UTC_TIMESTAMP(6),
				status = IF(waits OR gate IS NOT NULL, 'blocked', 'pending')`)
		},
	}
	// Cancel leaves worker_id, which tells a gate that the job's handler may still be running.
	Cancel = Operation{
		[]quern.Status{quern.Delayed, quern.Blocked, quern.Pending, quern.Processing, quern.Failed, quern.Buried},
		func(ctx context.Context, tx Session, ids []int64) error {
			return operate(ctx, tx, ids, false, `status = 'cancelled'`)
		},
	}
	Bury = Operation{
		[]quern.Status{quern.Delayed, quern.Blocked, quern.Pending, quern.Failed},
		func(ctx context.Context, tx Session, ids []int64) error {
			return operate(ctx, tx, ids, false, `status = 'buried'`)
		},
	}
	Delete = Operation{
		[]quern.Status{quern.Delayed, quern.Blocked, quern.Pending, quern.Failed, quern.Buried, quern.Cancelled, quern.Completed},
		func(ctx context.Context, tx Session, ids []int64) error {
			if err := recountBatches(ctx, tx, ids, false); err != nil {
				return err
			}
			return deleteJobs(ctx, tx, ids)
		},
	}
)

func operate(ctx context.Context, tx Session, ids []int64, runAgain bool, assignments fragment) error {
	if err := updateJobs(ctx, tx, ids, assignments+", updated_at = UTC_TIMESTAMP(6)"); err != nil {
		return err
	}
	if err := recountBatches(ctx, tx, ids, runAgain); err != nil {
		return err
	}
	return wakeInFlow(ctx, tx, ids)
}

// Start is a moment, for an operation on many jobs to leave alone what comes after it.
type Start struct {
	lastID int64
	at     time.Time
}

// Start returns the present moment.
func (s *Store) Start(ctx context.Context) (Start, error) {
	return read(ctx, s, func(on Session) (start Start, err error) {
		err = queryRow(ctx, on, bind(`SELECT IFNULL(MAX(id), 0), ? FROM task_queue`, microsNow), &start.lastID, (*instant)(&start.at))
		return start, err
	})
}

// Operate applies an operation, in one transaction, to those of the jobs that still match a search and existed at start.
// It returns the ids of those that it changed, and of those that it passed over because they were locked.
func (s *Store) Operate(ctx context.Context, op *Operation, ids []int64, search Search, start Start) (changed, locked []int64, err error) {
	condition := bind("? AND status IN (?) AND id <= ?", search.matches(), list(op.From), start.lastID)
	if op == &Retry { // or a job that fails again at once would be retried for ever
		condition += bind(" AND NOT (updated_at > ? AND updated_at <= UTC_TIMESTAMP(6))", start.at)
	}
	err = s.transact(ctx, func(tx Session) error {
		if changed, err = lockJobs(ctx, tx, ids, condition); err != nil {
			return err
		}
		if missed := without(ids, changed); len(missed) > 0 {
			locked, err = query(ctx, tx, bind(`SELECT id FROM task_queue FORCE INDEX (PRIMARY) WHERE ? AND ?`, idIn(missed), condition), only[int64])
		}
		if err != nil || len(changed) == 0 {
			return err
		}
		return op.apply(ctx, tx, changed)
	})
	if err != nil {
		return nil, nil, err
	}
	return changed, locked, nil
}
