package admin

import (
	"context"
	"strconv"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
	"github.com/quern-queue/quern/internal/store"
)

// Batch is a group of jobs, with their counts as they are now. Those that have been pruned still count.
type Batch struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
	// Status is "open" until it is sealed, and "running" while any job waits or runs. Then it is "failed" if any has
	// failed or is buried, or else "cancelled" if it or any job was cancelled or deleted,
	// or else "succeeded".
	Status      string    `json:"status"`
	Jobs        int64     `json:"jobs"`
	Unfinished  int64     `json:"unfinished"`
	Completed   int64     `json:"completed"`
	Failed      int64     `json:"failed"`
	Cancelled   int64     `json:"cancelled"`
	ScheduledAt time.Time `json:"scheduled_at,omitzero"`
	CreatedAt   time.Time `json:"created_at"`
	FinishedAt  time.Time `json:"finished_at,omitzero"`
	FollowUps   []Link    `json:"follow_ups,omitempty"` // not in a list
}

func batchOf(r store.BatchRow) Batch {
	return Batch{r.ID, r.Name, r.Status, r.Jobs, r.Unfinished, r.Completed, r.Failed, r.Cancelled, r.ScheduledAt, r.CreatedAt, r.FinishedAt, nil}
}

// Batches returns up to limit batches, the newest first: those of a name unless that is "", with ids below before
// unless that is 0. The jobs of one that has not finished are counted from their rows.
func (a *Admin) Batches(ctx context.Context, name string, before int64, limit int) ([]Batch, error) {
	if limit < 1 || limit > MaxPage {
		return nil, refusedf("the limit is %d: it must be from 1 to %d", limit, MaxPage)
	}
	rows, err := a.store.Batches(ctx, store.BatchFilter{Name: name, Before: before, Limit: limit})
	return lists.Map(rows, batchOf), err
}

// FindBatch returns the id of the batch that text names: by its id, or else the newest of that name.
func (a *Admin) FindBatch(ctx context.Context, text string) (int64, error) {
	id, _ := strconv.ParseInt(text, 10, 64) // no batch has the id 0
	switch found, err := a.store.FindBatches(ctx, id, text); {
	case err != nil:
		return 0, err
	case len(found) == 0:
		return 0, notFoundf("no batch has the id or the name %q", text)
	case len(found) > 1:
		return 0, refusedf("%q is the id of one batch and the name of batch %d: use 0%[1]s for the first, or that id", text, found[1])
	default:
		return found[0], nil
	}
}

// Batch returns one batch.
func (a *Admin) Batch(ctx context.Context, id int64) (batch Batch, _ error) {
	rows, err := a.store.Batches(ctx, store.BatchFilter{ID: id, Limit: 1})
	if err != nil {
		return batch, err
	} else if len(rows) == 0 || id == 0 {
		return batch, notFoundf("there is no batch %d", id)
	}
	batch = batchOf(rows[0])
	batch.FollowUps, err = links(a.store.Awaiting(ctx, id, true, maxRelated))
	return batch, err
}

// WaitBatch is [Admin.Wait] for a batch.
func (a *Admin) WaitBatch(ctx context.Context, id int64) (batch Batch, err error) {
	err = poll(ctx, func() (bool, error) {
		if running, err := a.store.BatchIsRunning(ctx, id); err != nil || running {
			return false, err
		}
		batch, err = a.Batch(ctx, id)
		return !batch.FinishedAt.IsZero(), err
	})
	return batch, err
}

// SealBatch lets an open batch finish. It does nothing to any other.
func (a *Admin) SealBatch(ctx context.Context, id int64) error {
	if _, err := a.Batch(ctx, id); err != nil {
		return err
	}
	return a.store.SealBatch(ctx, id)
}

// RetryBatch retries a batch's failed and buried jobs, and returns how many.
func (a *Admin) RetryBatch(ctx context.Context, id int64) (int64, error) {
	if _, err := a.Batch(ctx, id); err != nil {
		return 0, err
	}
	return a.Retry(ctx, Selection{All: &Filter{BatchID: id, Statuses: []quern.Status{quern.Failed, quern.Buried}}})
}

// CancelBatch seals a batch and cancels all its jobs that have not completed, and returns how many.
// Its OnFinish follow-up then runs, and its OnSuccess follow-up is cancelled.
func (a *Admin) CancelBatch(ctx context.Context, id int64) (total int64, _ error) {
	if _, err := a.Batch(ctx, id); err != nil {
		return 0, err
	}
	if err := a.store.CallOffBatch(ctx, id); err != nil {
		return 0, err
	}
	for { // since its running jobs may be adding others
		n, err := a.Cancel(ctx, Selection{All: &Filter{BatchID: id, Statuses: store.Cancel.From}})
		if total += n; err != nil || n == 0 {
			return total, err
		}
	}
}
