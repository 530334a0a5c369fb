package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/outcome"
	"github.com/quern-queue/quern/internal/store"
)

// notes returns what is to be written with the attempt's end.
func (a *attempt) notes(completed bool) store.Notes {
	notes := store.Notes{Progress: a.progress.Load()}
	if result := a.stored.Load(); completed && result != nil {
		notes.Result = *result
	}
	return notes
}

// The methods below make an attempt a notes.Keeper.

func (a *attempt) Touch() error {
	err := a.touch()
	if err == nil {
		a.node.Report(a.job, nil)
	}
	return err
}

func (a *attempt) SetProgress(progress quern.Progress) {
	a.progress.Store(&progress)
	a.node.Report(a.job, &progress)
}

func (a *attempt) SetResult(result json.RawMessage) error {
	err := a.fitsPacket(result)
	if err == nil {
		a.stored.Store(&result)
	}
	return err
}

func (a *attempt) SaveCheckpoint(ctx context.Context, checkpoint json.RawMessage) error {
	if a.inTx.Load() {
		return Permanent(errors.New("a HandleTx handler cannot save a checkpoint, since a failure rolls back the work before it: use Handle"))
	}
	if err := a.fitsPacket(checkpoint); err != nil {
		return err
	}
	return ownTrouble(ctx, a.node.SaveCheckpoint(ctx, a.job, checkpoint))
}

func (a *attempt) Checkpoint(ctx context.Context) (json.RawMessage, error) {
	checkpoint, err := a.node.Checkpoint(ctx, a.job)
	return checkpoint, ownTrouble(ctx, err)
}

func (a *attempt) Parents(ctx context.Context) ([]quern.Parent, error) {
	parents, tooLarge, err := a.node.Parents(ctx, a.job)
	if tooLarge {
		return nil, Permanent(fmt.Errorf("the parents' results are over %d MiB together: store references in them", store.MaxParentResults>>20))
	}
	return parents, ownTrouble(ctx, err)
}

func (a *attempt) fitsPacket(note json.RawMessage) error {
	if needed := 2*len(note) + 1024; needed > a.node.MaxPacket() {
		return Permanent(fmt.Errorf("%d bytes take a statement of %d, and the server's max_allowed_packet is %d: raise that, or store less",
			len(note), needed, a.node.MaxPacket()))
	}
	return nil
}

// ownTrouble keeps an error of Quern's own statements from being charged to the job, if its handler returns it.
func ownTrouble(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	return outcome.OwnTrouble{Err: err}
}
