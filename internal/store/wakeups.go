package store

import (
	"context"
	"slices"

	"github.com/quern-queue/quern/internal/lists"
)

// Wakeup is what Admit is to look at: the edges of some jobs, in both directions, and the lines of some gates.
type Wakeup struct{ jobs, gates []int64 }

// Size is the number of its jobs and gates.
func (w Wakeup) Size() int { return len(w.jobs) + len(w.gates) }

// Equal reports whether two are the same.
func (w Wakeup) Equal(other Wakeup) bool {
	return slices.Equal(w.jobs, other.jobs) && slices.Equal(w.gates, other.gates)
}

// leave has Admit see to it, once tx has committed.
func (w Wakeup) leave(ctx context.Context, tx Session) error {
	const perRow = 1000
	var rows []fragment
	for jobs := range slices.Chunk(lists.Distinct(w.jobs), perRow) {
		rows = append(rows, bind("(?, '[?]', '[]')", len(jobs), list(jobs)))
	}
	for gates := range slices.Chunk(lists.Distinct(w.gates), perRow) {
		rows = append(rows, bind("(?, '[]', '[?]')", len(gates), list(gates)))
	}
	return execRows(ctx, tx, `INSERT INTO task_wakeups (size, jobs, gates) VALUES ?`, rows)
}

// wakeInFlow leaves the wake-up, if any, that a change to these jobs calls for. tx has locked them.
func wakeInFlow(ctx context.Context, tx Session, ids []int64) error {
	return wakeThose(ctx, tx, ids, inFlow)
}

// wakeThose is wakeInFlow for a change that concerns only the jobs that meet a condition.
func wakeThose(ctx context.Context, tx Session, ids []int64, condition fragment) error {
	if len(ids) == 0 {
		return nil
	}
	rows, err := query(ctx, tx, bind(`
		SELECT IFNULL(gate, 0), IF(waits OR awaited, id, 0) FROM task_queue FORCE INDEX (PRIMARY) WHERE ? AND ?`,
		idIn(ids), condition), positionColumns)
	if err != nil {
		return err
	}
	var w Wakeup
	for _, row := range rows {
		if row.Key != 0 {
			w.gates = append(w.gates, row.Key)
		}
		if row.ID != 0 {
			w.jobs = append(w.jobs, row.ID)
		}
	}
	return w.leave(ctx, tx)
}

// takeWakeups deletes the oldest wake-ups, until they amount to limit, and returns them as one.
func takeWakeups(ctx context.Context, tx Session, limit int) (all Wakeup, more bool, _ error) {
	sizes, err := query(ctx, tx, bind(`SELECT size, id FROM task_wakeups ORDER BY id LIMIT ?`, limit), positionColumns)
	if err != nil || len(sizes) == 0 {
		return all, false, err
	}
	var ids []int64
	for total := int64(0); len(ids) < len(sizes) && !more; more = total >= int64(limit) {
		total, ids = total+sizes[len(ids)].Key, append(ids, sizes[len(ids)].ID)
	}
	rows, err := query(ctx, tx, bind(`SELECT jobs, gates FROM task_wakeups WHERE ?`, idIn(ids)),
		func(w *Wakeup) []any { return []any{(*array[int64])(&w.jobs), (*array[int64])(&w.gates)} })
	if err != nil {
		return all, false, err
	}
	for _, row := range rows {
		all.jobs, all.gates = append(all.jobs, row.jobs...), append(all.gates, row.gates...)
	}
	return all, more, deleteByID(ctx, tx, "task_wakeups", "id", ids)
}
