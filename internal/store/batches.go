package store

import (
	"context"
	"time"
)

// JobRange is how many jobs a batch has, and the ids between which they lie.
type JobRange struct {
	Jobs        int
	First, Last int64
}

// AddBatch adds a batch to tx, with the jobs that fill inserts for it, or leaves tx as it found it.
func AddBatch(ctx context.Context, tx Session, name string, scheduledAt time.Time, fill func(id int64) (JobRange, error)) (id int64, err error) {
	err = inSavepoint(ctx, tx, "quern_batch", func() error {
		result, err := tx.ExecContext(ctx, string(bind(`INSERT INTO task_batches (name, scheduled_at) VALUES (?, ?)`, name, scheduledAt)))
		if err != nil {
			return Explain(err)
		}
		if id, err = result.LastInsertId(); err != nil {
			return err
		}
		jobs, err := fill(id)
		if err != nil {
			return err
		}
		_, err = exec(ctx, tx, bind(`
			UPDATE task_batches SET jobs = ?, first_job_id = ?, last_job_id = ? WHERE id = ?`, jobs.Jobs, jobs.First, jobs.Last, id))
		return err
	})
	return id, err
}

// BatchIsUnfinished reports whether any job of a batch is waiting or running.
func BatchIsUnfinished(ctx context.Context, on Session, id int64) (bool, error) {
	ranges, err := query(ctx, on, bind(`SELECT first_job_id, last_job_id FROM task_batches WHERE id = ?`, id),
		func(r *JobRange) []any { return []any{&r.First, &r.Last} })
	if err != nil || len(ranges) == 0 {
		return false, err
	}
	// Jobs are taken in order of id, so the unfinished ones are likeliest at the end.
	found, err := query(ctx, on, bind(`
		SELECT id FROM task_queue FORCE INDEX (PRIMARY)
		WHERE id BETWEEN ? AND ? AND batch_id = ? AND status IN ('pending', 'delayed', 'blocked', 'processing')
		ORDER BY id DESC
		LIMIT 1`,
		ranges[0].First, ranges[0].Last, id), only[int64])
	return len(found) > 0, err
}

// PruneBatches deletes up to limit batches that are older than DefaultKeep, and not the last of their schedule.
func (s *Store) PruneBatches(ctx context.Context, limit int) error {
	ids, err := query(ctx, s.db, bind(`
		SELECT id FROM task_batches FORCE INDEX (by_age)
		WHERE created_at < UTC_TIMESTAMP(6) - ?
		  AND id NOT IN (SELECT last_batch_id FROM task_schedules WHERE last_batch_id IS NOT NULL)
		LIMIT ?`,
		DefaultKeep, limit), only[int64])
	if err != nil {
		return err
	}
	return deleteByID(ctx, s.db, "task_batches", "id", ids)
}
