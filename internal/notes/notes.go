// Package notes is how a running job's methods reach whatever runs it: a worker, or package querntest.
package notes

import (
	"context"
	"encoding/json"

	"github.com/quern-queue/quern"
)

// Key is the key under which a handler's context has its Keeper.
type Key struct{}

// Keeper keeps what a handler has to say about its job.
type Keeper interface {
	Touch() error
	SetProgress(progress quern.Progress)
	SetResult(result json.RawMessage) error
	SaveCheckpoint(ctx context.Context, checkpoint json.RawMessage) error
	Checkpoint(ctx context.Context) (json.RawMessage, error)
	Parents(ctx context.Context) ([]quern.Parent, error)
}
