package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/trouble"
)

const (
	// handlerConnections is how many of the node's connections may be busy with handlers' checkpoints and parents.
	handlerConnections = 4
	reportEvery        = 500 * time.Millisecond
	historyEvery       = 4 // reports
)

// Report notes a job's progress, or if that is nil a touch, to be written with the next report.
func (n *Node) Report(job *Job, progress *quern.Progress) {
	n.mu.Lock()
	defer n.mu.Unlock()
	earlier := n.progress[job]
	n.progress[job] = store.Notes{Progress: cmp.Or(progress, earlier.Progress), Touched: earlier.Touched || progress == nil}
}

// count adds a result to the history. The caller holds mu.
func (n *Node) count(job *Job, result *store.Result) {
	tally := n.tallies[job.Queue]
	if tally == nil {
		tally = new(store.Tally)
		n.tallies[job.Queue] = tally
	}
	tally.Count(result)
}

// report writes progress and history. What an outage keeps from being written is dropped: both are only for show.
func (n *Node) report(ctx context.Context) {
	for round := 1; trouble.Sleep(ctx, reportEvery); round++ {
		err := n.writeProgress(ctx)
		if round%historyEvery == 0 {
			err = errors.Join(err, n.addHistory(context.WithoutCancel(ctx))) // or the last before Close could be lost
		}
		if err != nil {
			n.Trouble.Check(ctx, "report", err)
		}
	}
}

func (n *Node) writeProgress(ctx context.Context) error {
	n.mu.Lock()
	var results []store.Result
	for job, notes := range n.progress {
		if job.Context.Err() == nil {
			results = append(results, store.Result{Claim: job.Claim, Status: quern.Processing, Notes: notes})
		}
	}
	clear(n.progress)
	n.mu.Unlock()
	for some := range slices.Chunk(results, maxBatch) {
		if _, err := n.Store.Record(ctx, some, n.name); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) addHistory(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	n.mu.Lock()
	tallies := n.tallies
	n.tallies = map[string]*store.Tally{}
	n.mu.Unlock()
	maps.DeleteFunc(tallies, func(_ string, tally *store.Tally) bool { return *tally == store.Tally{} })
	return n.Store.AddHistory(ctx, tallies)
}

// forHandler runs statements on behalf of a job's handler until they succeed, or ctx or the job's context ends.
func (n *Node) forHandler(ctx context.Context, job *Job, do func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(job.Context, cancel)()
	select {
	case n.forHandlers <- struct{}{}:
		defer func() { <-n.forHandlers }()
		return n.Trouble.Persist(ctx, "serve a handler", do)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// SaveCheckpoint commits a checkpoint, or returns store.ErrNotOwned.
func (n *Node) SaveCheckpoint(ctx context.Context, job *Job, checkpoint json.RawMessage) error {
	for {
		var recorded store.Recorded
		err := n.forHandler(ctx, job, func(ctx context.Context) (err error) {
			recorded, err = n.Store.Record(ctx, []store.Result{{Claim: job.Claim, Status: quern.Processing, Notes: store.Notes{Checkpoint: checkpoint}}}, n.name)
			return err
		})
		switch {
		case err != nil || len(recorded.Lost)+len(recorded.Locked) == 0:
			return err
		case recorded.Lost[job.Claim]:
			job.Cancel(store.ErrNotOwned)
			return store.ErrNotOwned
		case !trouble.Sleep(ctx, 10*time.Millisecond):
			return ctx.Err()
		}
	}
}

// Checkpoint returns a job's last checkpoint, or nil.
func (n *Node) Checkpoint(ctx context.Context, job *Job) (json.RawMessage, error) {
	var notes store.KeptNotes
	err := n.forHandler(ctx, job, func(ctx context.Context) (err error) {
		notes, err = n.Store.Notes(ctx, job.ID)
		return err
	})
	return notes.Checkpoint, err
}

// Parents returns the jobs that a job has waited for, unless their results are too large.
func (n *Node) Parents(ctx context.Context, job *Job) (parents []quern.Parent, tooLarge bool, err error) {
	err = n.forHandler(ctx, job, func(ctx context.Context) (err error) {
		parents, tooLarge, err = n.Store.Parents(ctx, job.ID)
		return err
	})
	return parents, tooLarge, err
}
