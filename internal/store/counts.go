package store

import (
	"context"
	"slices"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
)

const (
	// exactBelow is the size of table up to which counts are always exact.
	exactBelow = 100_000
	// CountCap is where a count stops in a larger table.
	CountCap = 10_000
)

// Count is the number of jobs of one status in one queue.
type Count struct {
	Queue  string
	Status quern.Status
	Jobs   int64
	Capped bool // there are more
}

// lane selects columns of the first jobs of one status and queue, in a form that reads only those.
func lane(columns fragment, status quern.Status, queue string, limit int) fragment {
	return bind(`
		(SELECT ? FROM task_queue FORCE INDEX (by_status) WHERE status = ? AND queue = ? ORDER BY sort_key, id LIMIT ?)`,
		columns, status, queue, limit)
}

func countLane(status quern.Status, queue string, limit int) fragment {
	return bind("SELECT COUNT(*) FROM ? AS lane", lane("1", status, queue, limit))
}

// perHead runs one SELECT for each head, many to a statement.
func perHead[T any](ctx context.Context, s *Store, heads []Head, selects func(Head) fragment, columns func(*T) []any) (all []T, _ error) {
	for some := range slices.Chunk(heads, 50) {
		rows, err := readRows(ctx, s, union(lists.Map(some, func(h Head) fragment { return "(" + selects(h) + ")" })), columns)
		if err != nil {
			return nil, err
		}
		all = append(all, rows...)
	}
	return all, nil
}

// Counts counts the jobs. Unless the table is small it counts only those behind heads, and stops at CountCap
// unless their status is among exact.
func (s *Store) Counts(ctx context.Context, heads []Head, exact []quern.Status) ([]Count, error) {
	beyond, err := readRows(ctx, s, bind(`SELECT 1 FROM task_queue FORCE INDEX (by_status) LIMIT ?, 1`, exactBelow-1), only[int])
	if err != nil {
		return nil, err
	}
	columns := func(c *Count) []any { return []any{&c.Queue, &c.Status, &c.Jobs} }
	if len(beyond) == 0 {
		counts, err := readRows(ctx, s, bind(`
			SELECT ?, status, COUNT(*) FROM task_queue FORCE INDEX (by_status) GROUP BY status, queue`, text("queue")), columns)
		return lists.Map(counts, func(c Count) Count { c.Queue = trimName(c.Queue); return c }), err
	}
	counts, err := perHead(ctx, s, heads, func(h Head) fragment {
		if slices.Contains(exact, h.Status) {
			return bind(`SELECT CAST(? AS BINARY), ?, COUNT(*) FROM task_queue FORCE INDEX (by_status) WHERE status = ? AND queue = ?`,
				h.Queue, h.Status, h.Status, h.Queue)
		}
		return bind("SELECT CAST(? AS BINARY), ?, (?)", h.Queue, h.Status, countLane(h.Status, h.Queue, CountCap+1))
	}, columns)
	for i := range counts {
		if c := &counts[i]; c.Jobs > CountCap && !slices.Contains(exact, c.Status) {
			c.Jobs, c.Capped = CountCap, true
		}
	}
	return counts, err
}

// Waiting is the jobs of one kind near the head of a queue that are ready, or would be if a worker were running.
type Waiting struct {
	Queue, Kind string
	Jobs        int64
	Longest     time.Duration
}

// WaitingSample is how many of each queue's jobs Waiting looks at. Those that no worker takes gather at the head.
const WaitingSample = 500

// Waiting looks at the first pending and due jobs of the heads' queues.
func (s *Store) Waiting(ctx context.Context, heads []Head) ([]Waiting, error) {
	heads = slices.DeleteFunc(slices.Clone(heads), func(h Head) bool {
		return h.Status != quern.Pending && (h.Status != quern.Delayed || h.Age < 0)
	})
	waiting, err := perHead(ctx, s, heads, func(h Head) fragment {
		return bind(`
			SELECT CAST(? AS BINARY), ?, COUNT(*), IFNULL(TIMESTAMPDIFF(MICROSECOND, MIN(GREATEST(available_at, created_at)), UTC_TIMESTAMP(6)), 0)
			FROM ? AS lane WHERE available_at <= UTC_TIMESTAMP(6) GROUP BY kind`,
			h.Queue, text("kind"), lane("kind, available_at, created_at", h.Status, h.Queue, WaitingSample))
	}, func(w *Waiting) []any { return []any{&w.Queue, &w.Kind, &w.Jobs, &w.Longest} })
	return lists.Map(waiting, func(w Waiting) Waiting { w.Kind, w.Longest = trimName(w.Kind), micros(int64(w.Longest)); return w }), err
}
