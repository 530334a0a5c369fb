package store

import (
	"context"
	"time"

	"github.com/quern-queue/quern"
)

// lockAged locks up to limit jobs of a status and queue, from a position on, whose sort_key is at least age in the
// past. It returns their ids and where to go on.
func lockAged(ctx context.Context, tx Session, status quern.Status, queue string, age time.Duration, from Position, limit int) ([]int64, Position, error) {
	rows, err := query(ctx, tx, bind(`
		SELECT sort_key, id
		FROM task_queue FORCE INDEX (by_status)
		WHERE status = ? AND queue = ? AND ? AND sort_key <= ? - ?
		ORDER BY sort_key, id
		LIMIT ?
		FOR UPDATE SKIP LOCKED`,
		status, queue, from.onward(), microsNow, age.Microseconds(), limit),
		func(p *Position) []any { return []any{&p.Key, &p.ID} })
	ids := make([]int64, len(rows))
	for i, row := range rows {
		ids[i], from = row.ID, row
	}
	return ids, from, err
}

// Oldest is the position before every job, even one with a time before 1970.
var Oldest = Position{Key: -1 << 62}

// Promote makes up to limit of a queue's delayed jobs that are due pending. It returns how many, and where to go on.
func (s *Store) Promote(ctx context.Context, queue string, from Position, limit int) (n int, next Position, err error) {
	err = s.transact(ctx, func(tx Session) error {
		var ids []int64
		if ids, next, err = lockAged(ctx, tx, quern.Delayed, queue, 0, from, limit); err != nil {
			return err
		}
		n = len(ids)
		return setStatus(ctx, tx, ids, quern.Pending)
	})
	return n, next, err
}

// Prune deletes up to limit of a queue's jobs that have had the status for longer than keep.
// It returns how many, and where to go on.
func (s *Store) Prune(ctx context.Context, status quern.Status, queue string, keep time.Duration, from Position, limit int) (n int, next Position, err error) {
	err = s.transact(ctx, func(tx Session) error {
		var ids []int64
		if ids, next, err = lockAged(ctx, tx, status, queue, keep, from, limit); err != nil {
			return err
		}
		n = len(ids)
		return deleteJobs(ctx, tx, ids)
	})
	return n, next, err
}

// deleteJobs deletes rows that tx has locked, and what belongs to them.
func deleteJobs(ctx context.Context, tx Session, ids []int64) error {
	if err := deleteByID(ctx, tx, "task_queue", "id", ids); err != nil {
		return err
	}
	return deleteByID(ctx, tx, "task_errors", "job_id", ids)
}

// deleteByID joins, because DELETE ... WHERE id IN (...) scans a small table whole and waits for every lock in it.
func deleteByID(ctx context.Context, on Session, table, column fragment, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	_, err := exec(ctx, on, bind(`
		DELETE doomed
		FROM JSON_TABLE('[?]', '$[*]' COLUMNS (id BIGINT PATH '$')) AS ids
		STRAIGHT_JOIN ? AS doomed FORCE INDEX (PRIMARY) ON doomed.? = ids.id`,
		list(ids), table, column))
	return err
}

// PruneLeftovers deletes the history of jobs that were deleted by hand. It looks at up to limit rows with job ids
// above after, and returns where to go on: 0 once it has reached the end.
func (s *Store) PruneLeftovers(ctx context.Context, after int64, limit int) (int64, error) {
	type row struct {
		jobID int64
		gone  bool
	}
	rows, err := query(ctx, s.db, bind(`
		SELECT job_id, NOT EXISTS (SELECT 1 FROM task_queue WHERE id = job_id)
		FROM task_errors
		WHERE job_id > ?
		ORDER BY job_id
		LIMIT ?`,
		after, limit), func(r *row) []any { return []any{&r.jobID, &r.gone} })
	if err != nil {
		return after, err
	}
	var gone []int64
	next := int64(0)
	for _, row := range rows {
		if row.gone && row.jobID != next {
			gone = append(gone, row.jobID)
		}
		next = row.jobID
	}
	if len(rows) < limit {
		next = 0
	}
	return next, deleteByID(ctx, s.db, "task_errors", "job_id", gone)
}
