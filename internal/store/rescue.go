package store

import (
	"context"
	"time"
)

// Strays returns up to limit claims, on ids above after, that may have nobody working on them:
//   - those of workers that have no lease;
//   - those of no worker at all, made by hand, once past their timeout. timeouts gives it by kind for rows that have
//     none; rows of other kinds are left to a worker that knows them;
//   - those of self that are over a second old, which the caller compares with what it holds.
//
// It takes no locks. Record checks each claim again.
func (s *Store) Strays(ctx context.Context, self WorkerID, timeouts map[string]time.Duration, after int64, limit int) ([]Claim, error) {
	var kinds []string
	var limits []int64
	for kind, timeout := range timeouts {
		kinds, limits = append(kinds, kind), append(limits, seconds(timeout))
	}
	return query(ctx, s.db, bind(`
		SELECT id, worker_id, claims
		FROM task_queue AS job FORCE INDEX (by_status)
		WHERE status = 'processing' AND id > ? AND CASE worker_id
			WHEN 0 THEN TIMESTAMPDIFF(SECOND, updated_at, UTC_TIMESTAMP(6))
			            >= IF(timeout_seconds > 0, timeout_seconds, ELT(FIELD(kind, ?), ?) + 0)
			WHEN ? THEN updated_at < UTC_TIMESTAMP(6) - INTERVAL 1 SECOND
			ELSE NOT EXISTS (SELECT 1 FROM task_workers WHERE task_workers.id = job.worker_id)
		END
		ORDER BY id
		LIMIT ?`,
		after, list(kinds), list(limits), self, limit), claimColumns)
}
