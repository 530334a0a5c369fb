package notes

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/quern-queue/quern"
)

// Kept is the notes of one job.
type Kept struct {
	Progress           quern.Progress
	Result, Checkpoint json.RawMessage
	Parents            []quern.Parent
}

// Memory is a Keeper that needs no database.
type Memory struct {
	mu      sync.Mutex
	kept    Kept
	touched func()
}

// InMemory returns a keeper that starts with kept, and calls touched on each Touch.
func InMemory(kept Kept, touched func()) *Memory { return &Memory{kept: kept, touched: touched} }

// Touch passes the touch on.
func (m *Memory) Touch() error {
	m.touched()
	return nil
}

// Kept returns the notes as they are now.
func (m *Memory) Kept() Kept {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.kept
}

// SetProgress keeps the progress.
func (m *Memory) SetProgress(progress quern.Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.kept.Progress = progress
}

// SetResult keeps the result.
func (m *Memory) SetResult(result json.RawMessage) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.kept.Result = result
	return nil
}

// SaveCheckpoint keeps the checkpoint.
func (m *Memory) SaveCheckpoint(_ context.Context, checkpoint json.RawMessage) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.kept.Checkpoint = checkpoint
	return nil
}

// Checkpoint returns the last checkpoint, or nil.
func (m *Memory) Checkpoint(context.Context) (json.RawMessage, error) {
	return m.Kept().Checkpoint, nil
}

// Parents returns the parents that it started with.
func (m *Memory) Parents(context.Context) ([]quern.Parent, error) { return m.Kept().Parents, nil }
