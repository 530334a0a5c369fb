package store

import (
	"context"
	"time"

	"github.com/quern-queue/quern/internal/lists"
)

// recheck is how often a batch with failed or cancelled jobs is counted again, in case they were retried unnoticed.
const recheck = 30 * time.Second

// EndBatches ends up to limit batches whose jobs have all finished, and returns how many it looked at.
//
// A job that finishes writes nothing for its batch. Instead each batch names one job that it has seen unfinished, and
// is counted only when that one is done.
func (s *Store) EndBatches(ctx context.Context, limit int) (int, error) {
	ids, err := query(ctx, s.db, bind(`
		SELECT batch.id FROM task_batches AS batch FORCE INDEX (by_check)
		LEFT JOIN task_queue AS job FORCE INDEX (PRIMARY) ON job.id = batch.straggler_id AND job.batch_id = batch.id
		WHERE check_at <= UTC_TIMESTAMP(6) AND job.? IS NOT TRUE
		ORDER BY check_at
		LIMIT ?`,
		unfinished, limit), only[int64])
	for _, id := range ids {
		if err == nil {
			err = s.transact(ctx, func(tx Session) error { return endBatch(ctx, tx, id) })
		}
	}
	return len(ids), err
}

func endBatch(ctx context.Context, tx Session, id int64) error {
	// A transaction that is adding jobs has a lock on the row.
	var now time.Time
	var earlier int64
	var calledOff bool
	was, err := query(ctx, tx, bind(`
		SELECT status, completed_earlier, called_off <> 0, ? FROM task_batches WHERE id = ? AND check_at IS NOT NULL FOR UPDATE SKIP LOCKED`, microsNow, id),
		func(status *string) []any { return []any{status, &earlier, &calledOff, (*instant)(&now)} })
	if err != nil || len(was) == 0 {
		return err
	}
	start := time.Now()
	c, err := countBatch(ctx, tx, id)
	if err != nil {
		return err
	}
	status, checkAt := "succeeded", time.Time{}
	switch {
	case c.Unfinished > 0:
		_, err := exec(ctx, tx, bind(`
			UPDATE task_batches SET status = 'running', finished_at = NULL, straggler_id = ?, check_at = ? WHERE id = ?`, c.straggler, now, id))
		return err
	case c.Failed > 0:
		status = "failed"
	case c.Cancelled > 0 || calledOff:
		status = "cancelled"
	}
	if c.Completed < c.Jobs && c.found > 0 {
		checkAt = now.Add(max(recheck, 200*time.Since(start)))
	}
	if status == was[0] && c.Completed == earlier {
		_, err := exec(ctx, tx, bind(`UPDATE task_batches SET check_at = ? WHERE id = ?`, orNull(checkAt), id))
		return err
	}
	if _, err := exec(ctx, tx, bind(`UPDATE task_batches SET last_job_id = ? WHERE id = ?`, lastOfBatch(id), id)); err != nil {
		return err
	}
	if kept, err := narrowRanges(ctx, tx, id, c); err != nil || !kept {
		return err
	}
	_, err = exec(ctx, tx, bind(`
		UPDATE task_batches SET status = ?, finished_at = ?, completed_earlier = ?, straggler_id = 0, check_at = ? WHERE id = ?`,
		status, now, c.Completed, orNull(checkAt), id))
	if err != nil {
		return err
	}
	followUps, err := query(ctx, tx, bind(`
		SELECT job_id FROM task_edges FORCE INDEX (by_parent)
		WHERE parent_id = ? AND met = FALSE AND event IN ('batch_finished', 'batch_succeeded')`, id), only[int64])
	if err != nil {
		return err
	}
	return Wakeup{jobs: followUps}.leave(ctx, tx)
}

// narrowRanges leaves a batch only the ranges of the jobs that did not complete, so that it costs little to count again
// and the others can be pruned. It returns false, having done nothing, if a job has changed since c was counted.
func narrowRanges(ctx context.Context, tx Session, id int64, c BatchCounts) (bool, error) {
	var left []int64
	if c.Completed < c.Jobs {
		var err error
		if left, err = query(ctx, tx, bind(`SELECT job.id FROM ? WHERE status <> 'completed'`, members(id)), only[int64]); err != nil {
			return false, err
		}
		if again, err := countBatch(ctx, tx, id); err != nil || again != c {
			return false, err
		}
	}
	var ranges []jobRange
	if gone := c.Jobs - c.Completed - int64(len(left)); gone > 0 {
		ranges = append(ranges, jobRange{batchID: id, jobs: gone})
	}
	for _, job := range lists.Distinct(left) {
		if n := len(ranges); n > 0 && ranges[n-1].first > 0 && ranges[n-1].last == job-1 {
			ranges[n-1].last, ranges[n-1].jobs = job, ranges[n-1].jobs+1
		} else {
			ranges = append(ranges, jobRange{id, job, job, 1})
		}
	}
	if err := deleteByID(ctx, tx, "task_batch_ranges", "batch_id", []int64{id}); err != nil {
		return false, err
	}
	return true, addRanges(ctx, tx, ranges)
}

// recountBatches has the finished batches of jobs counted again, now that someone has changed these. If again is set
// the jobs are to run, and so their batches are running.
func recountBatches(ctx context.Context, tx Session, jobs []int64, again bool) error {
	ids, err := query(ctx, tx, bind(`
		SELECT DISTINCT batch_id FROM task_queue FORCE INDEX (PRIMARY) WHERE ? AND batch_id IS NOT NULL`, idIn(jobs)), only[int64])
	if err != nil || len(ids) == 0 {
		return err
	}
	// One that is missed here, being locked or just about to end, is found by its recheck.
	ids, err = query(ctx, tx, bind(`
		SELECT id FROM task_batches FORCE INDEX (PRIMARY) WHERE ? AND finished_at IS NOT NULL FOR UPDATE SKIP LOCKED`, idIn(ids)), only[int64])
	if err != nil || len(ids) == 0 {
		return err
	}
	_, err = exec(ctx, tx, bind(`
		UPDATE task_batches FORCE INDEX (PRIMARY)
		SET check_at = UTC_TIMESTAMP(6), status = IF(?, 'running', status), finished_at = IF(?, NULL, finished_at),
		    called_off = called_off AND NOT ?
		WHERE ?`,
		again, again, again, idIn(ids)))
	return err
}
