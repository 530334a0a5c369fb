// Package producer enqueues jobs: one, many or a stream, on their own or inside the caller's transaction.
package producer

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"slices"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
)

// EnqueueFunc inserts tasks and returns their ids, in the same order.
type EnqueueFunc func(ctx context.Context, tasks []quern.Task) ([]int64, error)

// Middleware wraps enqueueing. It may change the tasks before it calls next, but not their number.
// It sees each call of Enqueue or EnqueueMany once, and a stream in pieces that are not committed yet.
type Middleware func(next EnqueueFunc) EnqueueFunc

// Producer enqueues jobs. It is safe for concurrent use, and an application should share one.
type Producer struct {
	middleware []Middleware
	// insert adds valid tasks, all or none.
	insert EnqueueFunc
	// insertAll keeps everything that fill inserts, or nothing.
	insertAll func(ctx context.Context, fill func(*store.Inserter) error) error
}

// New returns a producer on the application's pool, whatever options its DSN has.
// The first middleware is the outermost.
func New(db *sql.DB, middleware ...Middleware) *Producer {
	s := store.New(db)
	return &Producer{middleware: middleware, insert: sharingCommits(s), insertAll: s.EnqueueAll}
}

// Enqueue adds one job and returns its id once it is committed. If its unique key is taken, the id is the other job's.
//
// Concurrent calls share commits: those that arrive during one INSERT ride the next together. While INSERTs carry four
// or more, each waits up to 2 ms for as many again.
// A call that is refused or cancelled never fails another.
//
// After an error that wraps [quern.ErrInvalid] nothing was enqueued. After a lost connection or a cancelled context
// the job may have been.
func (p *Producer) Enqueue(ctx context.Context, task quern.Task) (int64, error) {
	ids, err := p.through(p.insert, 0, false)(ctx, []quern.Task{task})
	if err != nil {
		return 0, err
	}
	return ids[0], nil
}

// EnqueueMany adds any number of jobs, all or none, and returns their ids in the order of tasks.
func (p *Producer) EnqueueMany(ctx context.Context, tasks []quern.Task) ([]int64, error) {
	if len(tasks) == 0 {
		return nil, nil
	}
	if len(p.middleware) > 0 {
		tasks = slices.Clone(tasks) // middleware may change them
	}
	return p.through(p.insert, 0, true)(ctx, tasks)
}

// EnqueueSeq adds the jobs of a stream, all or none, in constant memory, and returns how many it added.
// It stops at the first error that tasks yields, and returns it.
//
// It holds one connection throughout, so a stream that reads from the same pool needs a second.
func (p *Producer) EnqueueSeq(ctx context.Context, tasks iter.Seq2[quern.Task, error]) (int, error) {
	added := 0
	err := p.insertAll(ctx, func(in *store.Inserter) error {
		err := p.pour(ctx, in, tasks)
		added = in.Added
		return err
	})
	if err != nil {
		return 0, err
	}
	return added, nil
}

// pour inserts a stream, a piece at a time.
func (p *Producer) pour(ctx context.Context, in *store.Inserter, tasks iter.Seq2[quern.Task, error]) error {
	const pieceBytes = 1 << 20
	var piece []quern.Task
	count, size := 0, 0
	flush := func() error {
		if len(piece) == 0 {
			return nil
		}
		_, err := p.through(in.Insert, count, true)(ctx, piece)
		count, piece, size = count+len(piece), nil, 0
		return err
	}
	for task, err := range tasks {
		if err != nil {
			return err
		}
		piece = append(piece, task)
		if size += store.RowBytes(&task); size >= pieceBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}

// through returns insert behind the middleware and the check of each task.
// If numbered, an error names its task, counting those that came before.
func (p *Producer) through(insert EnqueueFunc, before int, numbered bool) EnqueueFunc {
	enqueue := func(ctx context.Context, tasks []quern.Task) ([]int64, error) {
		cloned := false
		for i := range tasks {
			err := tasks[i].Validate()
			if err == nil && (tasks[i].KeyField != "" || tasks[i].Debounce > 0) {
				if !cloned {
					tasks, cloned = slices.Clone(tasks), true
				}
				tasks[i], err = tasks[i].Keyed()
			}
			if err != nil {
				if numbered {
					err = fmt.Errorf("task %d: %w", before+i+1, err)
				}
				return nil, err
			}
		}
		return insert(ctx, tasks)
	}
	for _, middleware := range slices.Backward(p.middleware) {
		enqueue = middleware(enqueue)
	}
	return enqueue
}
