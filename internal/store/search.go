package store

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
)

// Search picks jobs. What is zero picks any.
type Search struct {
	Statuses     []quern.Status
	Queue, Kind  string
	BatchID      int64
	Error        string // is part of last_error, in any case
	Params       string // is part of the params' first 50,000 characters, likewise
	Cause        string // is what cause makes of last_error
	Since, Until time.Time
}

// conditions are the parts of a WHERE.
type conditions []fragment

func (c *conditions) add(wanted bool, condition fragment, values ...any) {
	if wanted {
		*c = append(*c, bind(condition, values...))
	}
}

func (c conditions) all() fragment {
	if len(c) == 0 {
		return "TRUE"
	}
	return join(c, " AND ", func(condition fragment) fragment { return condition })
}

func (q Search) matches() fragment {
	var where conditions
	where.add(len(q.Statuses) > 0, "status IN (?)", list(q.Statuses))
	where.add(q.Queue != "", "queue = ?", q.Queue)
	where.add(q.Kind != "", "kind = ?", q.Kind)
	where.add(q.BatchID != 0, "batch_id = ?", q.BatchID)
	where.add(!q.Since.IsZero(), "updated_at >= ?", q.Since)
	where.add(!q.Until.IsZero(), "updated_at < ?", q.Until)
	where.add(q.Error != "", "LOCATE(LOWER(? COLLATE utf8mb4_bin), LOWER(last_error)) > 0", q.Error)
	where.add(q.Cause != "", "? = ?", cause, q.Cause)
	where.add(q.Params != "", "LOCATE(LOWER(? COLLATE utf8mb4_bin), LOWER(LEFT(params, 50000))) > 0", q.Params)
	return where.all()
}

// Cursor is how far a Scan has come. The zero value is the start.
type Cursor struct {
	Status int // of the scan's statuses
	Position
}

// Scan walks through the jobs that a search may match, a step at a time, by whichever index serves it: status by
// status if it names a status or a queue and no batch, and otherwise by id.
type Scan struct {
	Search
	Cursor
	OldestFirst bool

	store  *Store
	lanes  []quern.Status // to go through in turn; none to go by id
	queues []*strand      // that have jobs of the present status; nil until they are read
	done   bool
}

// strand is one queue's part of a scan.
type strand struct {
	queue string
	ahead []Position // read, and not yet looked at
	last  Position   // that was read
	ended bool
}

// Scan returns a scan that has not begun.
func (s *Store) Scan(search Search) *Scan {
	scan := &Scan{Search: search, store: s, lanes: search.Statuses}
	if search.BatchID != 0 {
		scan.lanes = nil
	} else if len(search.Statuses) == 0 && search.Queue != "" {
		scan.lanes = []quern.Status{
			quern.Processing, quern.Pending, quern.Delayed, quern.Blocked, quern.Failed, quern.Buried, quern.Cancelled, quern.Completed,
		}
	}
	return scan
}

// Done reports whether the scan has seen every job.
func (sc *Scan) Done() bool {
	return sc.done || len(sc.lanes) > 0 && sc.Status >= len(sc.lanes)
}

// Next looks at up to n more jobs. It returns the cursors of those that match, and how many it looked at.
func (sc *Scan) Next(ctx context.Context, n int) (matched []Cursor, looked int, err error) {
	status := sc.Status
	if sc.Params != "" { // each may have megabytes to search
		n = min(n, 50)
	}
	entries, more, err := sc.entries(ctx, n)
	if err != nil {
		return nil, 0, err
	}
	if more {
		sc.Position = entries[len(entries)-1]
	} else if sc.done = len(sc.lanes) == 0; !sc.done {
		sc.Cursor, sc.queues = Cursor{Status: status + 1}, nil
	}
	if len(entries) == 0 {
		return nil, 0, nil
	}
	ids, err := readRows(ctx, sc.store, bind(`SELECT id FROM task_queue FORCE INDEX (PRIMARY) WHERE ? AND ? ORDER BY id`,
		idIn(lists.Map(entries, func(p Position) int64 { return p.ID })), sc.matches()), only[int64])
	for _, entry := range entries {
		if _, found := slices.BinarySearch(ids, entry.ID); found {
			matched = append(matched, Cursor{status, entry})
		}
	}
	return matched, len(entries), err
}

// entries returns the next places in the index, up to n, and whether there may be more of the present status.
func (sc *Scan) entries(ctx context.Context, n int) (_ []Position, more bool, _ error) {
	if len(sc.lanes) == 0 {
		entries, err := sc.byID(ctx, n)
		return entries, len(entries) == n, err
	}
	if sc.queues == nil {
		heads, err := []Head{{Queue: sc.Queue}}, error(nil)
		if sc.Queue == "" {
			if heads, err = sc.store.Heads(ctx, nil, sc.lanes[sc.Status]); err != nil {
				return nil, false, err
			}
		}
		sc.queues = lists.Map(heads, func(h Head) *strand { return &strand{queue: h.Queue, last: sc.Position} })
	}
	if err := sc.readAhead(ctx, n); err != nil {
		return nil, false, err
	}
	var entries []Position
	for len(entries) < n {
		var first *strand
		for _, s := range sc.queues {
			if len(s.ahead) == 0 && !s.ended {
				return entries, true, nil // its next might come first
			} else if len(s.ahead) > 0 && (first == nil || s.ahead[0].Before(first.ahead[0]) == sc.OldestFirst) {
				first = s
			}
		}
		if first == nil {
			return entries, false, nil
		}
		entries, first.ahead = append(entries, first.ahead[0]), first.ahead[1:]
	}
	return entries, true, nil
}

func (sc *Scan) order() (beyond, direction fragment) {
	if sc.OldestFirst {
		return ">", "ASC"
	}
	return "<", "DESC"
}

func (sc *Scan) byID(ctx context.Context, n int) ([]Position, error) {
	beyond, direction := sc.order()
	var where conditions
	where.add(sc.ID != 0, "id ? ?", beyond, sc.ID)
	if sc.BatchID != 0 {
		first, last, err := sc.store.batchBounds(ctx, sc.BatchID)
		if err != nil {
			return nil, err
		}
		where.add(true, "id BETWEEN ? AND ?", first, last)
	}
	return readRows(ctx, sc.store, bind(`SELECT 0, id FROM task_queue FORCE INDEX (PRIMARY) WHERE ? ORDER BY id ? LIMIT ?`,
		where.all(), direction, n), positionColumns)
}

// readAhead reads on in each queue that is about to run out of places.
func (sc *Scan) readAhead(ctx context.Context, n int) error {
	beyond, direction := sc.order()
	status := sc.lanes[sc.Status]
	byTime := status.Finished() || status == quern.Processing
	low := slices.DeleteFunc(slices.Clone(sc.queues), func(s *strand) bool { return s.ended || len(s.ahead) > n/len(sc.queues) })
	limit := max(n/max(len(low)/2, 1), min(n, 20))
	for some := range slices.Chunk(low, 100) {
		index := -1
		rows, err := readRows(ctx, sc.store, union(lists.Map(some, func(s *strand) fragment {
			var where conditions
			where.add(byTime && !sc.Since.IsZero(), "sort_key >= ?", sc.Since.UnixMicro())
			where.add(byTime && !sc.Until.IsZero(), "sort_key < ?", sc.Until.UnixMicro())
			where.add(s.last.ID != 0, "(sort_key ? ? OR sort_key = ? AND id ? ?)", beyond, s.last.Key, s.last.Key, beyond, s.last.ID)
			index++
			return bind(`
				(SELECT ?, sort_key, id FROM task_queue FORCE INDEX (by_status)
				 WHERE status = ? AND queue = ? AND ? ORDER BY sort_key ?, id ? LIMIT ?)`,
				index, status, s.queue, where.all(), direction, direction, limit)
		})), func(r *[3]int64) []any { return []any{&r[0], &r[1], &r[2]} })
		if err != nil {
			return err
		}
		read := make([][]Position, len(some))
		for _, row := range rows {
			read[row[0]] = append(read[row[0]], Position{row[1], row[2]})
		}
		for i, s := range some {
			if slices.SortFunc(read[i], Position.Compare); !sc.OldestFirst {
				slices.Reverse(read[i])
			}
			if s.ahead, s.ended = append(s.ahead, read[i]...), len(read[i]) < limit; !s.ended {
				s.last = read[i][limit-1]
			}
		}
	}
	return nil
}

// batchBounds returns ids between which all of a batch's jobs lie.
func (s *Store) batchBounds(ctx context.Context, id int64) (first, last int64, _ error) {
	bounds, err := readRows(ctx, s, bind(`
		SELECT first_job_id, ? FROM task_batches WHERE id = ?`, lastOfBatch(id), id), positionColumns)
	if err != nil || len(bounds) == 0 {
		return 0, math.MaxInt64, err
	}
	return bounds[0].Key, bounds[0].ID, nil
}
