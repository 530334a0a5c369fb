package store

import (
	"context"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
)

// Operation is something that a person does to jobs.
type Operation struct {
	// From lists the statuses that it applies to, each before those that a job may move on to.
	From []quern.Status
	// Revives says that a job may soon be back in one of those statuses.
	Revives bool
	removes bool // the job's row goes
	apply   func(ctx context.Context, tx Session, ids []int64) error
}

// The operations.
var (
	// Retry lets jobs run now. Those that had finished get fresh attempts, and keep their checkpoints.
	Retry = Operation{
		Revives: true,
		From:    []quern.Status{quern.Failed, quern.Buried, quern.Cancelled, quern.Delayed},
		apply: func(ctx context.Context, tx Session, ids []int64) error {
			return operate(ctx, tx, ids, true, `
				attempts = IF(status = 'delayed', attempts, 0), rescues = 0, available_at = UTC_TIMESTAMP(6),
				status = IF(waits OR gate IS NOT NULL, 'blocked', 'pending')`)
		},
	}
	// Kick is Retry for a beanstalkd client, to which a cancelled job is gone.
	Kick = Operation{
		Revives: true,
		From:    []quern.Status{quern.Failed, quern.Buried, quern.Delayed},
		apply: func(ctx context.Context, tx Session, ids []int64) error {
			if err := Retry.apply(ctx, tx, ids); err != nil {
				return err
			}
			return keepNotes(ctx, tx, lists.Map(ids, func(id int64) Result {
				return Result{Claim: Claim{ID: id}, Notes: Notes{Events: ProtocolEvents{Kicks: 1}}}
			}))
		},
	}
	// Cancel leaves worker_id, which tells a gate that the job's handler may still be running.
	Cancel = Operation{
		From: []quern.Status{quern.Delayed, quern.Blocked, quern.Pending, quern.Processing, quern.Failed, quern.Buried},
		apply: func(ctx context.Context, tx Session, ids []int64) error {
			return operate(ctx, tx, ids, false, `status = 'cancelled'`)
		},
	}
	Bury = Operation{
		From: []quern.Status{quern.Delayed, quern.Blocked, quern.Pending, quern.Failed},
		apply: func(ctx context.Context, tx Session, ids []int64) error {
			return operate(ctx, tx, ids, false, `status = 'buried'`)
		},
	}
	Delete = Operation{
		removes: true,
		From:    []quern.Status{quern.Delayed, quern.Blocked, quern.Pending, quern.Failed, quern.Buried, quern.Cancelled, quern.Completed},
		apply: func(ctx context.Context, tx Session, ids []int64) error {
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

// Operate applies an operation, in one transaction, to those of the jobs that still match a search and, unless start
// is nil, existed then.
// It returns the ids of those that it changed, and of those that it passed over because they were locked.
func (s *Store) Operate(ctx context.Context, op *Operation, ids []int64, search Search, start *Start) (changed, locked []int64, err error) {
	condition := bind("? AND status IN (?)", search.matches(), list(op.From))
	if start != nil {
		condition += bind(" AND id <= ?", start.lastID)
	}
	if start != nil && op.Revives { // or a job that fails again at once would be retried for ever
		condition += bind(" AND NOT (updated_at > ? AND updated_at <= UTC_TIMESTAMP(6))", start.at)
	}
	now := condition
	if op.removes {
		condition += " AND NOT " + uncounted
		now = condition + " AND NOT " + windingDown // such a job is reported as locked
	}
	err = s.transact(ctx, func(tx Session) error {
		if changed, err = lockJobs(ctx, tx, ids, now); err != nil {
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

// Remaining returns up to limit of the jobs that match a search, which names statuses, and existed at start.
// Unlike a Scan it is one statement, and so finds also a job that keeps changing its status.
func (s *Store) Remaining(ctx context.Context, search Search, start Start, limit int) ([]int64, error) {
	return readRows(ctx, s, bind(`SELECT id FROM task_queue FORCE INDEX (by_status) WHERE ? AND id <= ? LIMIT ?`,
		search.matches(), start.lastID, limit), only[int64])
}

// SkipDelays makes every job that waits for its time due, and returns how many. It is for tests: it locks widely.
func (s *Store) SkipDelays(ctx context.Context) (int64, error) {
	return s.change(ctx, `
		UPDATE task_queue SET available_at = UTC_TIMESTAMP(6) WHERE status IN ('delayed', 'blocked') AND available_at > UTC_TIMESTAMP(6)`)
}
