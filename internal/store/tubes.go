package store

import (
	"context"
	"slices"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
)

// Front is a number of the first jobs of one status and queue.
type Front struct {
	Status quern.Status
	Queue  string
	Jobs   int
}

// Fronts returns the places of each front's jobs, in order. It takes no locks.
func (s *Store) Fronts(ctx context.Context, fronts []Front) ([][]Position, error) {
	type row struct {
		front int
		Position
	}
	places, index := make([][]Position, len(fronts)), -1
	for some := range slices.Chunk(fronts, 100) {
		rows, err := readRows(ctx, s, union(lists.Map(some, func(f Front) fragment {
			index++
			return lane(bind("?, sort_key, id", index), f.Status, f.Queue, f.Jobs)
		})), func(r *row) []any { return []any{&r.front, &r.Key, &r.ID} })
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			places[row.front] = append(places[row.front], row.Position)
		}
	}
	for _, some := range places {
		slices.SortFunc(some, Position.Compare)
	}
	return places, nil
}

// Depth is how many jobs of one status a queue has, and how many of those have a sort_key below the default priority.
type Depth struct {
	Status       quern.Status
	Jobs, Urgent int64
}

// Depths counts the jobs behind each head, exactly.
func (s *Store) Depths(ctx context.Context, heads []Head) ([]Depth, error) {
	return perHead(ctx, s, heads, func(h Head) fragment {
		return bind(`
			SELECT ?, COUNT(*), IFNULL(SUM(sort_key < ?), 0) FROM task_queue FORCE INDEX (by_status) WHERE status = ? AND queue = ?`,
			h.Status, quern.DefaultPriority, h.Status, h.Queue)
	}, func(d *Depth) []any { return []any{&d.Status, &d.Jobs, &d.Urgent} })
}
