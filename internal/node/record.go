package node

import (
	"context"
	"slices"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/trouble"
	"github.com/quern-queue/quern/internal/wake"
)

const (
	// maxBatch is the most rows that one transaction claims, records, promotes or prunes.
	maxBatch = 2000
	// maxBatchErrorBytes keeps a batch's errors, in hex, within a max_allowed_packet of 1 MB.
	maxBatchErrorBytes = 256 << 10
)

type result struct {
	job *Job
	store.Result
	recorded func(owned bool) // may be nil
}

// Finish ends a job's context and queues its result. The result is committed with whichever others are waiting, and
// the write is repeated until it succeeds.
func (n *Node) Finish(job *Job, outcome store.Result) { n.FinishAndTell(job, outcome, nil) }

// FinishAndTell is Finish that calls recorded, which must not wait, after the commit. owned is false if the result was
// ignored; that includes the repeat of a commit whose reply was lost.
func (n *Node) FinishAndTell(job *Job, outcome store.Result, recorded func(owned bool)) {
	job.Cancel(context.Canceled)
	outcome.Claim = job.Claim
	n.mu.Lock()
	n.results = append(n.results, result{job, outcome, recorded})
	n.count(job, &outcome)
	n.mu.Unlock()
	n.resultsWaiting.Send()
}

// Completed lets go of a job that was completed in its handler's transaction. woke is what store.CompleteIn returned.
func (n *Node) Completed(job *Job, took time.Duration, woke bool) {
	job.Cancel(context.Canceled)
	n.mu.Lock()
	n.count(job, &store.Result{Status: quern.Completed, Duration: took})
	n.mu.Unlock()
	if woke {
		n.woke.Send()
	}
	n.forget(job)
}

// HandBack makes a job pending again, as if it had not been claimed.
func (n *Node) HandBack(job *Job) { n.Finish(job, store.Result{Status: quern.Pending}) }

// record is the recorder. A batch is whatever arrived during the last commit, and in a moment after it.
func (n *Node) record(ctx context.Context) {
	var postponed []result
	var retry <-chan time.Time
	var finishers wake.Crowd
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.resultsWaiting:
		case <-retry:
			n.mu.Lock()
			n.results = append(n.results, postponed...)
			n.mu.Unlock()
			postponed, retry = nil, nil
		}
		finishers.Gather(n.unrecorded, n.resultsWaiting)
		if batch := n.nextBatch(); len(batch) > 0 {
			postponed = append(postponed, n.commit(ctx, batch)...)
			finishers.Served(len(batch))
		}
		if retry == nil && len(postponed) > 0 {
			retry = time.After(trouble.RetryPause)
		}
	}
}

func (n *Node) unrecorded() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.results)
}

func (n *Node) nextBatch() []result {
	n.mu.Lock()
	defer n.mu.Unlock()
	count, errorBytes := 0, 0
	for count < min(len(n.results), maxBatch) && errorBytes < maxBatchErrorBytes {
		errorBytes += len(n.results[count].Error)
		count++
	}
	batch := slices.Clone(n.results[:count])
	if n.results = slices.Delete(n.results, 0, count); len(n.results) > 0 {
		n.resultsWaiting.Send()
	}
	return batch
}

// commit records a batch, waiting out any outage, and returns the results that must be tried again later:
// those whose rows are locked, and any that the server refuses.
func (n *Node) commit(ctx context.Context, batch []result) (postponed []result) {
	results := make([]store.Result, len(batch))
	for i := range batch {
		results[i] = batch[i].Result
	}
	for {
		recorded, err := n.Store.Record(ctx, results, n.name)
		if n.Trouble.Check(ctx, "record results", err) {
			if recorded.Woke {
				n.woke.Send()
			}
			return n.recorded(batch, recorded)
		}
		if store.IsRefusal(err) {
			if len(batch) == 1 || store.IsMistake(err) {
				return batch
			}
			half := len(batch) / 2
			return slices.Concat(n.commit(ctx, batch[:half]), n.commit(ctx, batch[half:]))
		}
		if !trouble.Sleep(ctx, trouble.RetryPause) {
			return batch
		}
	}
}

func (n *Node) recorded(batch []result, recorded store.Recorded) (postponed []result) {
	done := make([]*Job, 0, len(batch))
	for _, r := range batch {
		if recorded.Locked[r.Claim] {
			postponed = append(postponed, r)
			continue
		}
		if done = append(done, r.job); r.recorded != nil {
			r.recorded(!recorded.Lost[r.Claim])
		}
		if r.Status == quern.Pending || r.Status == quern.Delayed || r.FollowUp != nil {
			n.madeReady.Send()
		}
	}
	n.forget(done...)
	return postponed
}
