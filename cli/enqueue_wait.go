package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/excerpt"
)

// await fills in how the job or the batch ended, and returns an error unless it succeeded.
func (e *enqueueing) await(ctx context.Context, result *enqueued) error {
	result.Status = "unfinished"
	if e.waitTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, e.waitTimeout, fmt.Errorf("it has not ended within %s, and goes on", e.waitTimeout))
		defer cancel()
	}
	if result.BatchID != 0 {
		batch, err := admin.New(e.pool).WaitBatch(ctx, result.BatchID)
		if err != nil {
			return err
		}
		if result.Status = batch.Status; batch.Completed < batch.Jobs {
			return fmt.Errorf("batch %d has ended with %s", batch.ID, batchCounts(batch))
		}
		return nil
	}
	job, err := admin.New(e.pool).Wait(ctx, *result.ID)
	if err != nil {
		return err
	}
	if result.Status = string(job.Status); job.Status == quern.Completed {
		result.Result = job.Result
		return nil
	}
	result.Error = job.LastError
	return fmt.Errorf("job %d is %s: %s", job.ID, job.Status, cmp.Or(excerpt.Of(job.LastError, 500), "no error was recorded"))
}
