package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
)

// NewBatch describes a batch to be added.
type NewBatch struct {
	Name        string
	ScheduledAt time.Time // of the tick that it is, or zero
	Open        bool      // it does not finish before SealBatch
}

// AddBatch adds a batch whose jobs are all that fill inserts, and returns its id.
func (in *Inserter) AddBatch(ctx context.Context, batch NewBatch, fill func() error) (int64, error) {
	result, err := in.on.ExecContext(ctx, string(bind(`
		INSERT INTO task_batches (name, scheduled_at, status, check_at) VALUES (?, ?, IF(?, 'open', 'running'), IF(?, NULL, UTC_TIMESTAMP(6)))`,
		batch.Name, orNull(batch.ScheduledAt), batch.Open, batch.Open)))
	if err != nil {
		return 0, Explain(err)
	}
	id, err := result.LastInsertId()
	if err != nil {
		return 0, err
	}
	in.batchID, in.joined = id, map[int64]bool{id: true}
	if err := fill(); err != nil {
		return 0, err
	}
	if in.batchID = 0; in.first == 0 { // any job that joins will have a higher id
		if err := queryRow(ctx, in.on, `SELECT IFNULL(MAX(id), 0) FROM task_queue`, &in.first); err != nil {
			return 0, err
		}
	}
	_, err = exec(ctx, in.on, bind(`UPDATE task_batches SET first_job_id = ?, last_job_id = ?, straggler_id = ? WHERE id = ?`,
		in.first, in.last, in.last, id))
	return id, err
}

// AddFollowUp inserts a job that is blocked until an event of a batch. Since it is there from the start, there can be
// neither two nor none.
func (in *Inserter) AddFollowUp(ctx context.Context, task quern.Task, event Event, batchID int64) ([]int64, error) {
	task.After = []int64{batchID} // which makes its row wait
	ids, err := in.insertRows(ctx, []quern.Task{task})
	if err != nil {
		return nil, err
	}
	return ids, addEdges(ctx, in.on, []edge{{ids[0], event, batchID}})
}

// joinBatches keeps the tasks' batches from finishing until the transaction ends. Others can join them meanwhile.
func (in *Inserter) joinBatches(ctx context.Context, tasks []quern.Task) error {
	for i := range tasks {
		task := &tasks[i]
		if in.batchID != 0 && task.BatchID != 0 {
			return fmt.Errorf("%w: it is to join batch %d, but is being enqueued as part of a new one", quern.ErrInvalid, task.BatchID)
		} else if in.batchID != 0 {
			task.BatchID = in.batchID
		}
		if task.BatchID == 0 || in.joined[task.BatchID] {
			continue
		}
		finished, err := query(ctx, in.on, bind(`SELECT finished_at IS NOT NULL FROM task_batches WHERE id = ? LOCK IN SHARE MODE`, task.BatchID), only[bool])
		switch {
		case err != nil:
			return err
		case len(finished) == 0:
			return fmt.Errorf("%w: it is to join batch %d, which does not exist", quern.ErrInvalid, task.BatchID)
		case finished[0]:
			return fmt.Errorf("%w: it is to join batch %d, which has finished: join from one of its jobs, or make the batch open", quern.ErrInvalid, task.BatchID)
		case in.joined == nil:
			in.joined = map[int64]bool{}
		}
		in.joined[task.BatchID] = true
	}
	return nil
}

// jobRange is a row of task_batch_ranges.
type jobRange struct{ batchID, first, last, jobs int64 }

// rangesOf returns the ranges of tasks that were inserted together.
func rangesOf(tasks []quern.Task, ids []int64) (ranges []jobRange) {
	for i := range tasks {
		switch batch := tasks[i].BatchID; {
		case batch == 0:
		case i > 0 && tasks[i-1].BatchID == batch:
			last := &ranges[len(ranges)-1]
			last.last, last.jobs = ids[i], last.jobs+1
		default:
			ranges = append(ranges, jobRange{batch, ids[i], ids[i], 1})
		}
	}
	return ranges
}

func addRanges(ctx context.Context, tx Session, ranges []jobRange) error {
	return execRows(ctx, tx, `INSERT INTO task_batch_ranges (batch_id, first_id, last_id, jobs) VALUES ?`,
		lists.Map(ranges, func(r jobRange) fragment { return bind("(?, ?, ?, ?)", r.batchID, r.first, r.last, r.jobs) }))
}

// members is a table expression of a batch's jobs, as "job", but for the completed ones that it has counted for good.
func members(batchID int64) fragment {
	return bind(`
		task_batch_ranges AS ranges FORCE INDEX (PRIMARY)
		STRAIGHT_JOIN task_queue AS job FORCE INDEX (PRIMARY)
		ON ranges.batch_id = ? AND job.id BETWEEN ranges.first_id AND ranges.last_id AND job.batch_id = ?`, batchID, batchID)
}

// lastOfBatch is, for a row of task_batches, the id of its last job, even if that joined late.
func lastOfBatch(id int64) fragment {
	return bind("GREATEST(last_job_id, (SELECT IFNULL(MAX(last_id), 0) FROM task_batch_ranges WHERE batch_id = ?))", id)
}

const unfinished fragment = `status IN ('pending', 'delayed', 'blocked', 'processing')`

// BatchIsUnfinished reports whether any job of a batch is waiting or running.
func BatchIsUnfinished(ctx context.Context, on Session, id int64) (bool, error) {
	found, err := query(ctx, on, bind(`SELECT job.id FROM ? WHERE ? LIMIT 1`, members(id), unfinished), only[int64])
	return len(found) > 0, err
}

// BatchCounts counts a batch's jobs. Those that were deleted before they completed count as cancelled.
type BatchCounts struct {
	Jobs, Unfinished, Completed, Failed, Cancelled int64

	straggler int64 // the last of the unfinished
	found     int64 // rows
}

func countBatch(ctx context.Context, on Session, id int64) (c BatchCounts, _ error) {
	var earlier int64
	err := queryRow(ctx, on, bind(`
		SELECT IFNULL((SELECT completed_earlier FROM task_batches WHERE id = ?), 0),
		       IFNULL((SELECT SUM(jobs) FROM task_batch_ranges WHERE batch_id = ?), 0),
		       IFNULL(SUM(?), 0), IFNULL(SUM(status = 'completed'), 0), IFNULL(SUM(status IN ('failed', 'buried')), 0),
		       IFNULL(MAX(IF(?, job.id, 0)), 0), COUNT(*)
		FROM ?`,
		id, id, unfinished, unfinished, members(id)), &earlier, &c.Jobs, &c.Unfinished, &c.Completed, &c.Failed, &c.straggler, &c.found)
	c.Cancelled = c.Jobs - c.Unfinished - c.Completed - c.Failed
	c.Jobs, c.Completed = c.Jobs+earlier, c.Completed+earlier
	return c, err
}

// BatchRow is a row of task_batches, with its counts.
type BatchRow struct {
	ID                                 int64
	Name, Status                       string
	ScheduledAt, CreatedAt, FinishedAt time.Time
	BatchCounts
}

// BatchFilter picks batches. What is zero picks any.
type BatchFilter struct {
	ID, Before int64
	Name       string
	Limit      int
}

// Batches returns batches, the newest first.
func (s *Store) Batches(ctx context.Context, filter BatchFilter) ([]BatchRow, error) {
	var where conditions
	where.add(filter.ID != 0, "id = ?", filter.ID)
	where.add(filter.Before != 0, "id < ?", filter.Before)
	where.add(filter.Name != "", "name = ?", filter.Name)
	return read(ctx, s, func(on Session) ([]BatchRow, error) {
		rows, err := query(ctx, on, bind(`SELECT id, ?, status, ?, ?, ? FROM task_batches WHERE ? ORDER BY id DESC LIMIT ?`,
			text("name"), microsOf("scheduled_at"), microsOf("created_at"), microsOf("finished_at"), where.all(), filter.Limit),
			func(b *BatchRow) []any {
				return []any{&b.ID, &b.Name, &b.Status, (*instant)(&b.ScheduledAt), (*instant)(&b.CreatedAt), (*instant)(&b.FinishedAt)}
			})
		for i := 0; err == nil && i < len(rows); i++ {
			rows[i].BatchCounts, err = countBatch(ctx, on, rows[i].ID)
		}
		return rows, err
	})
}

// SealBatch lets an open batch finish.
func (s *Store) SealBatch(ctx context.Context, id int64) error {
	_, err := s.change(ctx, bind(`UPDATE task_batches SET status = 'running', check_at = UTC_TIMESTAMP(6) WHERE id = ? AND status = 'open'`, id))
	return err
}

// CallOffBatch seals a batch that has not finished, and has it end as cancelled even if all its jobs complete.
func (s *Store) CallOffBatch(ctx context.Context, id int64) error {
	_, err := s.change(ctx, bind(`
		UPDATE task_batches SET called_off = TRUE, status = 'running', check_at = UTC_TIMESTAMP(6) WHERE id = ? AND finished_at IS NULL`, id))
	return err
}

// pruneBatches deletes batches that ended over DefaultKeep ago, and are not the last of their schedule.
// One with failed jobs stays for as long as they do.
func (s *Store) pruneBatches(ctx context.Context, limit int) error {
	ids, err := query(ctx, s.db, bind(`
		SELECT id FROM task_batches FORCE INDEX (by_end)
		WHERE status IN ('succeeded', 'cancelled') AND finished_at < UTC_TIMESTAMP(6) - ?
		  AND id NOT IN (SELECT last_batch_id FROM task_schedules WHERE last_batch_id IS NOT NULL)
		LIMIT ?`,
		DefaultKeep, 10*limit), only[int64])
	for some := range slices.Chunk(ids, limit) {
		if err == nil {
			err = deleteByID(ctx, s.db, "task_batch_ranges", "batch_id", some)
		}
		if err == nil {
			err = deleteByID(ctx, s.db, "task_batches", "id", some)
		}
	}
	return err
}

// FindBatches returns the ids of the batch with this id, and of the newest with this name, as far as they exist.
func (s *Store) FindBatches(ctx context.Context, id int64, name string) ([]int64, error) {
	return readRows(ctx, s, bind(`
		(SELECT id FROM task_batches WHERE id = ?) UNION (SELECT id FROM task_batches WHERE name = ? ORDER BY id DESC LIMIT 1)`,
		id, name), only[int64])
}

// BatchIsRunning reports whether a batch exists and has not ended.
func (s *Store) BatchIsRunning(ctx context.Context, id int64) (bool, error) {
	found, err := readRows(ctx, s, bind(`SELECT id FROM task_batches WHERE id = ? AND finished_at IS NULL`, id), only[int64])
	return len(found) > 0, err
}
