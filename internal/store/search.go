package store

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/quern-queue/quern"
)

// Search picks jobs. What is zero picks any.
type Search struct {
	Statuses     []quern.Status
	Queue, Kind  string
	BatchID      int64
	Error        string // is part of last_error, in any case
	Params       string // is part of the params, likewise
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
	return join(append(c, "TRUE"), " AND ", func(condition fragment) fragment { return condition })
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
	where.add(q.Params != "", "LOCATE(LOWER(? COLLATE utf8mb4_bin), LOWER(params)) > 0", q.Params)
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
	queues []string       // that have jobs of the present status; nil until they are read
	done   bool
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
	entries, err := sc.entries(ctx, n)
	if err != nil {
		return nil, 0, err
	}
	if len(entries) == n {
		sc.Position = entries[n-1]
	} else if sc.done = len(sc.lanes) == 0; !sc.done {
		sc.Cursor, sc.queues = Cursor{Status: status + 1}, nil
	}
	if len(entries) == 0 {
		return nil, 0, nil
	}
	ids, err := readRows(ctx, sc.store, bind(`SELECT id FROM task_queue FORCE INDEX (PRIMARY) WHERE ? AND ? ORDER BY id`,
		idIn(each(entries, func(p Position) int64 { return p.ID })), sc.matches()), only[int64])
	for _, entry := range entries {
		if _, found := slices.BinarySearch(ids, entry.ID); found {
			matched = append(matched, Cursor{status, entry})
		}
	}
	return matched, len(entries), err
}

// entries reads the next n places in the index.
func (sc *Scan) entries(ctx context.Context, n int) ([]Position, error) {
	beyond, direction := fragment("<"), fragment("DESC")
	if sc.OldestFirst {
		beyond, direction = ">", "ASC"
	}
	var where conditions
	if len(sc.lanes) == 0 {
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

	status := sc.lanes[sc.Status]
	if sc.queues == nil && sc.Queue != "" {
		sc.queues = []string{sc.Queue}
	} else if sc.queues == nil {
		heads, err := sc.store.Heads(ctx, nil, status)
		if err != nil || len(heads) == 0 {
			return nil, err
		}
		sc.queues = each(heads, func(h Head) string { return h.Queue })
	}
	byTime := status.Finished() || status == quern.Processing
	where.add(byTime && !sc.Since.IsZero(), "sort_key >= ?", sc.Since.UnixMicro())
	where.add(byTime && !sc.Until.IsZero(), "sort_key < ?", sc.Until.UnixMicro())
	where.add(sc.ID != 0, "(sort_key ? ? OR sort_key = ? AND id ? ?)", beyond, sc.Key, sc.Key, beyond, sc.ID)
	var entries []Position
	for queues := range slices.Chunk(sc.queues, 100) {
		more, err := readRows(ctx, sc.store, bind(`SELECT sort_key, id FROM (?) AS lanes ORDER BY sort_key ?, id ? LIMIT ?`,
			union(each(queues, func(queue string) fragment {
				return bind(`
					(SELECT sort_key, id FROM task_queue FORCE INDEX (by_status)
					 WHERE status = ? AND queue = ? AND ? ORDER BY sort_key ?, id ? LIMIT ?)`,
					status, queue, where.all(), direction, direction, n)
			})), direction, direction, n), positionColumns)
		if err != nil {
			return nil, err
		}
		entries = append(entries, more...)
	}
	slices.SortFunc(entries, Position.compare)
	if !sc.OldestFirst {
		slices.Reverse(entries)
	}
	return entries[:min(n, len(entries))], nil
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
