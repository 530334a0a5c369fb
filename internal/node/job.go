package node

import (
	"context"
	"errors"
	"time"

	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/trouble"
)

// ErrLeaseLost is the cause with which a job's context ends when the node could not renew its lease in time.
var ErrLeaseLost = errors.New("the worker could not renew its lease")

// Job is a job that the node holds. Its owner must pass it to Finish, HandBack or Completed, once.
type Job struct {
	store.Claimed
	ClaimedAt time.Time
	// Context ends with ErrLeaseLost or store.ErrNotOwned if work on the job must stop. The owner may Cancel it too.
	Context context.Context
	Cancel  context.CancelCauseFunc
}

// Held returns the number of jobs claimed whose results are not committed yet.
func (n *Node) Held() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.held)
}

// Claim runs one claim and holds its jobs. Their contexts keep the values of ctx.
func (n *Node) Claim(ctx context.Context, request store.ClaimRequest) ([]*Job, store.Batch, error) {
	n.claiming.Lock()
	defer n.claiming.Unlock()
	request.Worker = n.ID
	n.claimStart.Store(new(time.Now()))
	defer n.claimStart.Store(nil)
	batch, err := n.Store.Claim(ctx, request)

	now, base := time.Now(), context.WithoutCancel(ctx)
	jobs := make([]*Job, len(batch.Jobs))
	for i := range batch.Jobs {
		job := &Job{Claimed: batch.Jobs[i], ClaimedAt: now}
		job.Context, job.Cancel = context.WithCancelCause(base)
		jobs[i] = job
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, job := range jobs {
		n.held[job] = struct{}{}
		n.heldBytes += job.ParamsBytes
		if isSuspect(job.Rescues) {
			n.suspects++
		}
	}
	return jobs, batch, err
}

// forget lets go of jobs whose results are committed.
func (n *Node) forget(jobs ...*Job) {
	n.mu.Lock()
	for _, job := range jobs {
		delete(n.held, job)
		n.heldBytes -= job.ParamsBytes
		if isSuspect(job.Rescues) {
			n.suspects--
		}
		if job.BatchID != 0 && len(n.held) == 0 {
			n.batchesDone.Send()
		}
	}
	n.mu.Unlock()
	n.roomMade.Send()
}

// heldJobs returns the held jobs that keep accepts.
func (n *Node) heldJobs(keep func(*Job) bool) []*Job {
	n.mu.Lock()
	defer n.mu.Unlock()
	var jobs []*Job
	for job := range n.held {
		if keep(job) {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

// CancelAll ends the context of every job held.
func (n *Node) CancelAll(cause error) {
	for _, job := range n.heldJobs(func(*Job) bool { return true }) {
		job.Cancel(cause)
	}
}

// watchClaims ends the contexts of jobs that someone has cancelled, deleted or reset while they run.
func (n *Node) watchClaims(ctx context.Context) {
	const every = 500 * time.Millisecond
	for trouble.Sleep(ctx, every) {
		old := time.Now().Add(-every)
		jobs := n.heldJobs(func(job *Job) bool { return job.ClaimedAt.Before(old) && job.Context.Err() == nil })
		if len(jobs) == 0 {
			continue
		}
		claims := make([]store.Claim, len(jobs))
		for i, job := range jobs {
			claims[i] = job.Claim
		}
		owned, err := n.Store.Owning(ctx, claims)
		if !n.Trouble.Check(ctx, "check claims", err) {
			continue
		}
		for _, job := range jobs {
			if !owned[job.Claim] {
				job.Cancel(store.ErrNotOwned)
			}
		}
	}
}
