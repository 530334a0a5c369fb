package store

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/quern-queue/quern/internal/lists"
)

// Event is what a job waits for its parent to do.
type Event string

// The events.
const (
	JobCompleted   Event = "completed"
	JobStopped     Event = "stopped" // it has finished in any way; if it stops to be run again, it is superseded
	BatchFinished  Event = "batch_finished"
	BatchSucceeded Event = "batch_succeeded"
)

// edge is a row of task_edges.
type edge struct {
	jobID    int64
	event    Event
	parentID int64
}

func (e edge) key() fragment { return bind("?, ?, ?", e.jobID, string(e.event), e.parentID) }

// addEdges is for jobs that were inserted with waits set.
func addEdges(ctx context.Context, tx Session, edges []edge) error {
	err := execRows(ctx, tx, `INSERT INTO task_edges (job_id, event, parent_id) VALUES ? ON DUPLICATE KEY UPDATE met = FALSE`,
		lists.Map(edges, func(e edge) fragment { return "(" + e.key() + ")" }))
	if err != nil {
		return err
	}
	return Wakeup{jobs: lists.Map(edges, func(e edge) int64 { return e.jobID })}.leave(ctx, tx)
}

// edgesAtOnce is high because each round steps again over the edges that it has dealt with but not met.
const edgesAtOnce = 10_000

// verdict is an edge that is not marked as met, and what is to be done about it.
type verdict struct {
	edge
	// action is "meet"; "cancel" for a job whose parent will never do it; "supersede" for a debounced parent that would
	// run again with its old params; or "await" for a parent that does not know yet that it must leave a wake-up.
	action string
}

// verdicts reads the edges that call for something, of those whose column is one of ids.
func (a *admitter) verdicts(ctx context.Context, index, column fragment, ids []int64) ([]verdict, error) {
	return query(ctx, a.tx, bind(`
		SELECT edge.job_id, edge.event, edge.parent_id, CASE
			WHEN edge.event = 'completed' AND parent.status = 'completed' THEN 'meet'
			WHEN edge.event = 'stopped' AND parent.status IN ('pending', 'delayed', 'blocked') AND child.status = 'blocked' THEN 'supersede'
			WHEN edge.event = 'stopped' AND NOT parent.status <=> 'processing' THEN 'meet'
			WHEN edge.event = 'batch_finished' AND batch.finished_at IS NOT NULL THEN 'meet'
			WHEN edge.event = 'batch_succeeded' AND batch.status = 'succeeded' THEN 'meet'
			WHEN child.status <> 'blocked' THEN NULL
			WHEN IFNULL(IFNULL(parent.status, batch.status), 'cancelled') = 'cancelled' THEN 'cancel'
			WHEN NOT parent.awaited THEN 'await'
		END AS action
		FROM ?
		STRAIGHT_JOIN task_edges AS edge FORCE INDEX (?) ON edge.? = ids.id AND edge.met = FALSE
		STRAIGHT_JOIN task_queue AS child FORCE INDEX (PRIMARY) ON child.id = edge.job_id
		LEFT JOIN task_queue AS parent FORCE INDEX (PRIMARY) ON parent.id = edge.parent_id AND edge.event IN ('completed', 'stopped')
		LEFT JOIN task_batches AS batch FORCE INDEX (PRIMARY) ON batch.id = edge.parent_id AND edge.event NOT IN ('completed', 'stopped')
		HAVING action IS NOT NULL
		LIMIT ?`,
		idTable(ids), index, column, edgesAtOnce),
		func(v *verdict) []any { return []any{&v.jobID, &v.event, &v.parentID, &v.action} })
}

// followEdges deals with what the jobs wait for, and with what waits for them.
func (a *admitter) followEdges(ctx context.Context, jobs []int64) error {
	if len(jobs) == 0 {
		return nil
	}
	asChildren, err := a.verdicts(ctx, "by_job", "job_id", jobs)
	if err != nil {
		return err
	}
	asParents, err := a.verdicts(ctx, "by_parent", "parent_id", jobs)
	if err != nil {
		return err
	}
	if len(asChildren) == edgesAtOnce || len(asParents) == edgesAtOnce {
		a.again.jobs, a.More = append(a.again.jobs, jobs...), true
	}
	byAction := map[string][]edge{}
	for _, v := range slices.Concat(asChildren, asParents) {
		byAction[v.action] = append(byAction[v.action], v.edge)
	}
	// A parent that finishes before it is marked leaves no wake-up, so lock looks at it again.
	parents, err := a.lock(ctx, lists.Distinct(lists.Map(byAction["await"], func(e edge) int64 { return e.parentID })),
		"status NOT IN ('completed', 'cancelled')")
	if err != nil {
		return err
	}
	if err := updateJobs(ctx, a.tx, parents, "awaited = TRUE"); err != nil {
		return err
	}
	for _, e := range byAction["await"] {
		if e.event == JobStopped { // it may have stopped since it was read, and still have been marked
			a.again.jobs, a.More = append(a.again.jobs, e.jobID), true
		}
	}
	orphans, superseded := map[int64]string{}, map[int64]string{}
	for _, e := range byAction["cancel"] {
		if orphans[e.jobID] = fmt.Sprintf("job %d, which it waited for, was cancelled or deleted", e.parentID); e.event != JobCompleted {
			orphans[e.jobID] = fmt.Sprintf("batch %d, which it waited for, was cancelled, or had jobs that were", e.parentID)
		}
	}
	for _, e := range byAction["supersede"] {
		superseded[e.parentID] = fmt.Sprintf("superseded by job %d, which has the same key and newer params", e.jobID)
		a.again.jobs = append(a.again.jobs, e.jobID)
	}
	if err := a.cancel(ctx, orphans, "status = 'blocked'"); err != nil {
		return err
	}
	if err := a.cancel(ctx, superseded, "status IN ('pending', 'delayed', 'blocked')"); err != nil {
		return err
	}
	return a.meet(ctx, byAction["meet"], jobs)
}

// cancel cancels jobs for these reasons, and so in the next round their children.
func (a *admitter) cancel(ctx context.Context, reasons map[int64]string, condition fragment) error {
	locked, err := a.lock(ctx, slices.Collect(maps.Keys(reasons)), condition)
	for ids := range slices.Chunk(locked, 2000) {
		if a.More = true; err == nil {
			err = updateJobs(ctx, a.tx, ids, bind("status = 'cancelled', updated_at = UTC_TIMESTAMP(6), last_error = ELT(INTERVAL(id, ?), ?)",
				list(ids), list(lists.Map(ids, func(id int64) string { return reasons[id] }))))
		}
		if err == nil {
			err = wakeInFlow(ctx, a.tx, ids)
		}
	}
	return err
}

// meet marks edges as met, and releases those of their jobs, and of others, that wait for nothing more.
func (a *admitter) meet(ctx context.Context, edges []edge, others []int64) error {
	// The jobs are locked first, as whoever deletes one and then its edges has them.
	locked, err := a.lock(ctx, lists.Distinct(lists.Map(edges, func(e edge) int64 { return e.jobID })), "TRUE")
	if err != nil {
		return err
	}
	var rows []fragment
	for _, e := range edges {
		if _, found := slices.BinarySearch(locked, e.jobID); found {
			rows = append(rows, "("+e.key()+")")
		}
	}
	if err := execRows(ctx, a.tx, `INSERT INTO task_edges (job_id, event, parent_id) VALUES ? ON DUPLICATE KEY UPDATE met = TRUE`, rows); err != nil {
		return err
	}
	free, err := query(ctx, a.tx, bind(`
		SELECT id FROM task_queue AS job FORCE INDEX (PRIMARY)
		WHERE ? AND status = 'blocked' AND waits
		  AND (SELECT 1 FROM task_edges FORCE INDEX (by_job) WHERE job_id = job.id AND met = FALSE LIMIT 1) IS NULL`,
		idIn(slices.Concat(locked, others))), only[int64])
	if err == nil {
		free, err = a.lock(ctx, free, "status = 'blocked'")
	}
	if err == nil {
		err = updateJobs(ctx, a.tx, free, "waits = FALSE")
	}
	if err != nil || len(free) == 0 {
		return err
	}
	a.Released, a.More = a.Released+len(free), true
	return requeueWaking(ctx, a.tx, free, "gate IS NOT NULL") // those that wait for these go on waiting
}
