package store

import (
	"context"
	"time"

	"github.com/quern-queue/quern"
)

const (
	// shortestKeep lets whoever waits for a job see how it ended.
	shortestKeep = time.Second
	pruneStep    = 2000
)

// PruneExpired deletes the finished jobs that are past their queue's retention, in short transactions. After each it
// calls stepped with when that began and how many it deleted. heads is a hint, which it updates for the next call.
// It asks for the settings before each step, so that lengthening a retention stops a prune that is under way.
func (s *Store) PruneExpired(ctx context.Context, heads *[]Head,
	settings func(context.Context) (map[string]QueueSettings, error), stepped func(start time.Time, deleted int) error,
) (err error) {
	if *heads, err = s.Heads(ctx, *heads, quern.Completed, quern.Cancelled, quern.Failed, quern.Buried); err != nil {
		return err
	}
	for _, head := range *heads {
		for step := (Pruned{Looked: pruneStep, Next: Oldest}); step.Looked == pruneStep; {
			byQueue, err := settings(ctx)
			if err != nil {
				return err
			}
			keep, limited := byQueue[head.Queue].Retention(head.Status)
			if keep = max(keep, shortestKeep); !limited || head.Age < keep {
				break
			}
			start := time.Now()
			if step, err = s.Prune(ctx, head.Status, head.Queue, keep, step.Next, pruneStep); err != nil {
				return err
			}
			if err := stepped(start, step.Deleted); err != nil {
				return err
			}
		}
	}
	return nil
}

// Pruned is the outcome of one step of pruning.
type Pruned struct {
	Looked, Deleted int
	Next            Position // where to go on
}

// Prune looks at up to limit of a queue's jobs that have had the status for longer than keep, and deletes those that
// nothing needs.
func (s *Store) Prune(ctx context.Context, status quern.Status, queue string, keep time.Duration, from Position, limit int) (step Pruned, err error) {
	// A job may have a child that is not committed yet.
	err = transactOn(ctx, s.db, seesUncommitted, func(tx Session) error {
		var ids []int64
		if ids, step.Next, err = lockAged(ctx, tx, status, queue, keep, from, limit); err != nil || len(ids) == 0 {
			return err
		}
		spared, err := stillNeeded(ctx, tx, ids)
		if err != nil {
			return err
		}
		step.Looked, step.Deleted = len(ids), len(ids)-len(spared)
		return deleteJobs(ctx, tx, without(ids, spared))
	})
	return step, err
}

// uncounted holds for a completed job that its batch would take for cancelled if it were gone.
const uncounted fragment = `(status = 'completed' AND batch_id IS NOT NULL AND (
	SELECT finished_at IS NULL OR finished_at <= updated_at FROM task_batches WHERE task_batches.id = batch_id) IS TRUE)`

// windingDown holds for a job whose row is what keeps its place at its gate, while its handler stops.
var windingDown = bind(`(gate IS NOT NULL AND worker_id <> 0 AND updated_at BETWEEN UTC_TIMESTAMP(6) - ? AND UTC_TIMESTAMP(6))`, windDown)

// stillNeeded returns, in order, those of the jobs that are uncounted or windingDown, and the completed ones that hold
// a unique key or whose results a child may read.
func stillNeeded(ctx context.Context, tx Session, ids []int64) ([]int64, error) {
	return query(ctx, tx, bind(`
		SELECT id FROM task_queue AS job FORCE INDEX (PRIMARY)
		WHERE ? AND (? OR ? OR status = 'completed' AND (
			unique_until > UTC_TIMESTAMP(6)
			OR (SELECT 1 FROM task_edges AS edge FORCE INDEX (by_parent)
			    STRAIGHT_JOIN task_queue AS child FORCE INDEX (PRIMARY) ON child.id = edge.job_id
			    WHERE edge.parent_id = job.id AND edge.event = 'completed' AND child.status NOT IN ('completed', 'cancelled')
			    LIMIT 1)))
		ORDER BY id`,
		idIn(ids), windingDown, uncounted), only[int64])
}

// sideTables have rows that belong to the job job_id, and go with it.
var sideTables = []fragment{"task_errors", "task_progress", "task_edges"}

// deleteJobs deletes rows that tx has locked, and what belongs to them.
func deleteJobs(ctx context.Context, tx Session, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	if err := wakeInFlow(ctx, tx, ids); err != nil {
		return err
	}
	if err := deleteKeys(ctx, tx, ids); err != nil {
		return err
	}
	for _, table := range sideTables {
		if err := deleteByID(ctx, tx, table, "job_id", ids); err != nil {
			return err
		}
	}
	return deleteByID(ctx, tx, "task_queue", "id", ids)
}

func deleteByID(ctx context.Context, on Session, table, column fragment, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	_, err := exec(ctx, on, bind(`
		DELETE doomed FROM ? STRAIGHT_JOIN ? AS doomed FORCE INDEX (PRIMARY) ON doomed.? = ids.id`,
		idTable(ids), table, column))
	return err
}

// Leftovers is how far PruneLeftovers has come. The zero value is the start.
type Leftovers struct {
	turn  int
	after [3]int64
	gate  int64
	key   keyHash
}

// PruneLeftovers deletes what jobs that were deleted by hand have left behind, and what has outlived its use.
// Each call looks at up to limit rows of one table.
func (s *Store) PruneLeftovers(ctx context.Context, at *Leftovers, limit int) (err error) {
	others := []func() error{
		func() error { return s.pruneKeys(ctx, &at.key, limit) },
		func() error { return s.pruneHolders(ctx, &at.gate, limit) },
		func() error { return s.pruneGates(ctx, limit) },
		func() error { return s.pruneBatches(ctx, limit) },
		func() error { return s.pruneHistory(ctx) },
	}
	turn := at.turn % (len(sideTables) + len(others))
	if at.turn++; turn >= len(sideTables) {
		return others[turn-len(sideTables)]()
	}
	at.after[turn], err = s.pruneOrphans(ctx, sideTables[turn], at.after[turn], limit)
	return err
}

// pruneOrphans returns where to go on: 0 once it has reached the end.
func (s *Store) pruneOrphans(ctx context.Context, table fragment, after int64, limit int) (next int64, _ error) {
	type row struct {
		jobID int64
		gone  bool
	}
	rows, err := query(ctx, s.db, bind(`
		SELECT job_id, NOT EXISTS (SELECT 1 FROM task_queue WHERE id = job_id)
		FROM ? FORCE INDEX (PRIMARY)
		WHERE job_id > ?
		ORDER BY job_id
		LIMIT ?`,
		table, after, limit), func(r *row) []any { return []any{&r.jobID, &r.gone} })
	if err != nil {
		return after, err
	}
	var gone []int64
	for _, row := range rows {
		if row.gone && row.jobID != next {
			gone = append(gone, row.jobID)
		}
		next = row.jobID
	}
	if len(rows) < limit {
		next = 0
	}
	return next, deleteByID(ctx, s.db, table, "job_id", gone)
}
