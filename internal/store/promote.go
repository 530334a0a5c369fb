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
		positionColumns)
	ids := make([]int64, len(rows))
	for i, row := range rows {
		ids[i], from = row.ID, Position{row.Key, row.ID + 1}
	}
	return ids, from, err
}

// Oldest is the position before every job, even one with a time before 1970.
var Oldest = Position{Key: -1 << 62}

// Promote makes up to limit of a queue's delayed jobs that are due pending, or sends them to their gates.
// It returns how many, and where to go on.
func (s *Store) Promote(ctx context.Context, queue string, from Position, limit int) (n int, next Position, err error) {
	err = s.transact(ctx, func(tx Session) error {
		var ids []int64
		if ids, next, err = lockAged(ctx, tx, quern.Delayed, queue, 0, from, limit); err != nil {
			return err
		}
		n = len(ids)
		return requeue(ctx, tx, ids)
	})
	return n, next, err
}
