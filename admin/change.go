package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/trouble"
)

// Selection says which jobs to change: some by id, or all that a filter picks.
type Selection struct {
	// IDs are checked first: if one is unknown, or its status does not allow the change, nothing is changed.
	IDs []int64
	// All is worked through, status by status and from the front of each, in short transactions that leave workers
	// most of the server's time. Jobs enqueued meanwhile are left alone.
	// After an error, what was changed stays changed.
	All *Filter
	// Limit stops All after so many jobs, unless it is 0.
	Limit int64
	// DryRun only counts.
	DryRun bool
	// Progress, if it is not nil, is told the count so far.
	Progress func(jobs int64)
}

// Retry gives failed, buried and cancelled jobs fresh attempts, and makes them and delayed jobs ready now.
// A filter with no status picks failed jobs. It returns how many it changed, also after an error.
func (a *Admin) Retry(ctx context.Context, jobs Selection) (int64, error) {
	return a.change(ctx, verb{&store.Retry, "retried", []quern.Status{quern.Failed}}, jobs)
}

// Cancel calls jobs off, whether they wait, run, have failed or are buried. A running job's context ends within about
// a second. A filter with no status picks those that wait or run.
func (a *Admin) Cancel(ctx context.Context, jobs Selection) (int64, error) {
	return a.change(ctx, verb{&store.Cancel, "cancelled", []quern.Status{quern.Delayed, quern.Blocked, quern.Pending, quern.Processing}}, jobs)
}

// Bury sets waiting or failed jobs aside until someone retries them. A filter with no status picks those that wait.
func (a *Admin) Bury(ctx context.Context, jobs Selection) (int64, error) {
	return a.change(ctx, verb{&store.Bury, "buried", []quern.Status{quern.Delayed, quern.Blocked, quern.Pending}}, jobs)
}

// Delete removes jobs, with their errors and results. A running job must be cancelled first.
// A filter with no status picks all others. A completed job stays until its batch has ended.
func (a *Admin) Delete(ctx context.Context, jobs Selection) (int64, error) {
	return a.change(ctx, verb{&store.Delete, "deleted", store.Delete.From}, jobs)
}

type verb struct {
	*store.Operation
	past      string
	byDefault []quern.Status
}

func (v verb) rule() string {
	return fmt.Sprintf("only %s jobs can be %s", wordList(v.From, "and"), v.past)
}

const (
	// changeStep is the most jobs that one transaction changes.
	changeStep = 1000
	// lockPatience is how long a change waits for jobs that other sessions have locked.
	lockPatience = 5 * time.Second
)

// change is one call's state.
type change struct {
	verb
	Selection
	store  *store.Store
	search store.Search
	start  store.Start
	count  int64
	locked []int64
}

func (a *Admin) change(ctx context.Context, v verb, jobs Selection) (_ int64, err error) {
	if (jobs.All == nil) == (len(jobs.IDs) == 0) || jobs.Limit < 0 {
		return 0, refusedf("a selection needs either ids or a filter, and no negative limit")
	}
	c := &change{verb: v, Selection: jobs, store: a.store}
	if c.start, err = a.store.Start(ctx); err != nil {
		return 0, err
	}
	if jobs.All == nil {
		err = c.byID(ctx)
		return c.count, err
	}
	if err := c.prepare(); err != nil {
		return 0, err
	}
	pace, err := a.pacer(ctx)
	if err == nil {
		err = c.byFilter(ctx, pace)
	}
	return c.count, err
}

// pacer returns what to call after a transaction that began at start. While there are workers, it pauses twice as long.
func (a *Admin) pacer(ctx context.Context) (pace func(start time.Time) error, _ error) {
	workers, err := a.liveWorkers(ctx)
	return func(start time.Time) error {
		if len(workers) > 0 {
			trouble.Sleep(ctx, 2*time.Since(start))
		}
		return ctx.Err()
	}, err
}

func (c *change) byID(ctx context.Context) error {
	ids := lists.Distinct(c.IDs)
	for some := range slices.Chunk(ids, changeStep) {
		rows, err := c.store.Jobs(ctx, some, 4)
		if err != nil {
			return err
		}
		for i, id := range some {
			if i >= len(rows) || rows[i].ID != id {
				return noSuchJob(id)
			} else if !slices.Contains(c.From, rows[i].Status) {
				return refusedf("job %d is %s: %s", id, rows[i].Status, c.rule())
			}
		}
	}
	c.Limit = 0
	if err := c.apply(ctx, ids); err != nil {
		return err
	}
	if err := c.awaitLocked(ctx); err != nil {
		return err
	}
	if missed := int64(len(ids)) - c.count; missed > 0 {
		return refusedf("%d of the jobs were not %s: their status changed meanwhile, or they have completed in a batch that has yet to end", missed, c.past)
	}
	return nil
}

func (c *change) prepare() (err error) {
	if c.search, err = c.All.search(); err != nil {
		return err
	}
	for _, status := range c.search.Statuses {
		if !slices.Contains(c.From, status) {
			return refusedf("%s, not %s ones", c.rule(), status)
		}
	}
	wanted := c.search.Statuses
	if len(wanted) == 0 {
		wanted = c.byDefault
	}
	c.search.Statuses = slices.DeleteFunc(slices.Clone(c.From), func(status quern.Status) bool { return !slices.Contains(wanted, status) })
	return nil
}

func (c *change) full() bool { return c.Limit > 0 && c.count >= c.Limit }

func (c *change) byFilter(ctx context.Context, pace func(time.Time) error) error {
	scan := c.store.Scan(c.search)
	for scan.OldestFirst = true; !scan.Done() && !c.full(); {
		start := time.Now()
		matched, looked, err := scan.Next(ctx, changeStep)
		if err == nil {
			err = c.apply(ctx, lists.Map(matched, func(cursor store.Cursor) int64 { return cursor.ID }))
		}
		if err == nil && !c.DryRun && looked > 0 {
			err = pace(start)
		}
		if err != nil {
			return err
		}
	}
	// Workers move jobs from one status to another, and so behind the scan.
	moving := c.search
	moving.Statuses = slices.DeleteFunc(slices.Clone(moving.Statuses), quern.Status.Finished)
	for !c.DryRun && !c.Revives && len(moving.Statuses) > 0 && !c.full() {
		if err := c.awaitLocked(ctx); err != nil {
			return err
		}
		ids, err := c.store.Remaining(ctx, moving, c.start, 20*changeStep)
		if err == nil {
			err = c.apply(ctx, ids)
		}
		if err != nil || len(ids) == 0 {
			return err
		}
	}
	return c.awaitLocked(ctx)
}

func (c *change) apply(ctx context.Context, ids []int64) error {
	for len(ids) > 0 && !c.full() {
		n := min(len(ids), changeStep)
		if c.Limit > 0 {
			n = min(n, int(min(c.Limit-c.count, changeStep)))
		}
		changed := ids[:n]
		if !c.DryRun {
			var locked []int64
			var err error
			if changed, locked, err = c.store.Operate(ctx, c.Operation, ids[:n], c.search, &c.start); err != nil {
				return err
			}
			c.locked = append(c.locked, locked...)
		}
		if ids, c.count = ids[n:], c.count+int64(len(changed)); c.Progress != nil {
			c.Progress(c.count)
		}
	}
	return nil
}

func (c *change) awaitLocked(ctx context.Context) error {
	for start := time.Now(); len(c.locked) > 0 && !c.full(); {
		ids := lists.Distinct(c.locked)
		if time.Since(start) > lockPatience {
			return fmt.Errorf("%d jobs, such as job %d, are locked by an open transaction, and were not %s: try again once it has ended", len(ids), ids[0], c.past)
		}
		if !trouble.Sleep(ctx, 20*time.Millisecond) {
			return ctx.Err()
		}
		c.locked = nil
		if err := c.apply(ctx, ids); err != nil {
			return err
		}
	}
	return nil
}
