package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
)

// anyInFlow reports whether a task takes more than its own row.
func anyInFlow(tasks []quern.Task) bool {
	for i := range tasks {
		if t := &tasks[i]; t.UniqueKey != "" || t.OrderKey != "" || t.LimitKey != "" || t.BatchID != 0 || t.Step != "" || waits(t) {
			return true
		}
	}
	return false
}

// insertInFlow adds the tasks of one statement, with their keys, edges, places in batches and wake-ups.
func (in *Inserter) insertInFlow(ctx context.Context, tasks []quern.Task) ([]int64, error) {
	tasks = slices.Clone(tasks)
	if err := in.checkParents(ctx, tasks); err != nil {
		return nil, err
	}
	if err := in.joinBatches(ctx, tasks); err != nil {
		return nil, err
	}
	keys, err := in.takeKeys(ctx, tasks)
	if err != nil {
		return nil, err
	}
	var fresh []quern.Task
	for i := range tasks {
		if key := keys[i]; key == nil || key.isTakenBy(i) {
			fresh = append(fresh, tasks[i])
		}
	}
	freshIDs, err := in.insertRows(ctx, fresh)
	if err != nil {
		return nil, err
	}

	ids, next := make([]int64, len(tasks)), 0
	var edges []edge
	for i := range tasks {
		if key := keys[i]; key != nil && !key.isTakenBy(i) {
			ids[i] = key.jobID
		} else {
			ids[i], next = freshIDs[next], next+1
			more, err := in.edgesOf(&tasks[i], ids[i], key)
			if err != nil {
				return nil, err
			}
			if edges = append(edges, more...); key != nil {
				key.jobID = ids[i]
			}
		}
		if err := in.noteStep(tasks[i].Step, ids[i]); err != nil {
			return nil, err
		}
	}
	if err := keepKeys(ctx, in.on, keys); err != nil {
		return nil, err
	}
	if err := addEdges(ctx, in.on, edges); err != nil {
		return nil, err
	}
	if err := addRanges(ctx, in.on, rangesOf(fresh, freshIDs)); err != nil {
		return nil, err
	}
	return ids, wakeInFlow(ctx, in.on, in.firstAtEachGate(fresh, freshIDs))
}

// firstAtEachGate leaves out the gates that this transaction has woken already, as far as it can remember them.
func (in *Inserter) firstAtEachGate(tasks []quern.Task, ids []int64) (firsts []int64) {
	if in.woken == nil || len(in.woken) > 20_000 {
		in.woken = map[[2]string]bool{{}: true}
	}
	for i := range tasks {
		if gate := [2]string{tasks[i].OrderKey, tasks[i].LimitKey}; !in.woken[gate] {
			in.woken[gate], firsts = true, append(firsts, ids[i])
		}
	}
	return firsts
}

func (in *Inserter) noteStep(name string, id int64) error {
	if name == "" {
		return nil
	}
	if _, taken := in.steps[name]; taken {
		return fmt.Errorf("%w: two tasks are the step %q: rename one", quern.ErrInvalid, name)
	}
	if in.steps == nil {
		in.steps = map[string]int64{}
	}
	in.steps[name] = id
	return nil
}

// edgesOf returns what a new job waits for. key is its unique key, or nil.
func (in *Inserter) edgesOf(task *quern.Task, id int64, key *uniqueKey) (edges []edge, _ error) {
	for _, parent := range task.After {
		if parent >= id {
			return nil, noSuchParent(parent)
		}
		if key != nil && key.running && parent == key.jobID {
			edges = append(edges, edge{id, JobStopped, parent})
		} else {
			edges = append(edges, edge{id, JobCompleted, parent})
		}
	}
	for _, name := range task.AfterSteps {
		parent, known := in.steps[name]
		if !known {
			return nil, fmt.Errorf("%w: it is to run after the step %q, but no earlier task of this call is that step", quern.ErrInvalid, name)
		}
		edges = append(edges, edge{id, JobCompleted, parent})
	}
	return edges, nil
}

// checkParents refuses a parent that does not exist, since its child would be cancelled without a word.
func (in *Inserter) checkParents(ctx context.Context, tasks []quern.Task) error {
	var all []int64
	for i := range tasks {
		all = append(all, tasks[i].After...)
	}
	missing := func(ids []int64, lock fragment) ([]int64, error) {
		found, err := query(ctx, in.on, bind(`
			SELECT job.id FROM ? STRAIGHT_JOIN task_queue AS job FORCE INDEX (PRIMARY) ON job.id = ids.id ?`,
			lockable(idTable(ids)), lock), only[int64])
		return without(ids, lists.Distinct(found)), err
	}
	for ids := range slices.Chunk(lists.Distinct(all), 5000) {
		ids, err := missing(ids, "")
		if err == nil && len(ids) > 0 && in.oldSnapshot {
			// Only a lock finds a parent that is newer than the snapshot. But on a missing id above the newest row it
			// would lock the gap into which all jobs go, so those ids are taken on trust.
			var newest int64
			if err = queryRow(ctx, in.on, `SELECT IFNULL(MAX(id), 0) FROM task_queue`, &newest); err == nil {
				ids, err = missing(slices.DeleteFunc(ids, func(id int64) bool { return id > newest }), "LOCK IN SHARE MODE")
			}
		}
		if err != nil {
			return err
		} else if len(ids) > 0 {
			return noSuchParent(ids[0])
		}
	}
	return nil
}

func noSuchParent(id int64) error {
	return fmt.Errorf("%w: it is to run after job %d, which does not exist, or has been pruned", quern.ErrInvalid, id)
}
