package main

import (
	"context"
	"sync/atomic"
)

// A steady flow enqueues a piece at a time, as fast as it can while no more than a few pieces wait to be handled.
const (
	steadyPiece  = 1000
	steadyPieces = 10
)

// steadyFlow finds the highest rate at which a backlog does not grow.
type steadyFlow struct {
	count   atomic.Int64
	waiting chan struct{} // one for each piece
	done    chan struct{}
}

func newSteadyFlow() *steadyFlow {
	return &steadyFlow{waiting: make(chan struct{}, steadyPieces), done: make(chan struct{})}
}

// handled is the jobs' handler.
func (f *steadyFlow) handled() error {
	count := f.count.Add(1)
	if count%steadyPiece == 0 {
		<-f.waiting
	}
	if count == backlog {
		close(f.done)
	}
	return nil
}

// run returns once all the jobs have been handled.
func (f *steadyFlow) run(ctx context.Context, enqueuePiece func() error) error {
	for range backlog / steadyPiece {
		select {
		case f.waiting <- struct{}{}:
		case <-ctx.Done():
		}
		if err := enqueuePiece(); err != nil {
			return err
		}
	}
	select {
	case <-f.done:
	case <-ctx.Done():
	}
	return ctx.Err()
}
