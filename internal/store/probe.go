package store

import (
	"context"
	"time"

	"github.com/quern-queue/quern"
)

// Sighting is what a look without locks found in one queue.
type Sighting struct {
	Ready   bool          // there is a pending job that the filter admits
	First   Position      // the first such job
	Delayed bool          // there is a delayed job
	DueIn   time.Duration // until the first is due; not positive if it already is
}

// Sweep looks at each queue from its head, in one statement, and returns the highest id too.
// It finds every ready job, but steps over whatever lies before it: other kinds, and index entries not yet purged.
func (s *Store) Sweep(ctx context.Context, queues []string, filter Filter) (_ []Sighting, lastID int64, _ error) {
	type row struct {
		queue   int
		delayed bool
		Position
	}
	matches := filter.matches()
	statement := fragment(`SELECT -1, 0, 0, IFNULL(MAX(id), 0) FROM task_queue`)
	index := -1
	statement += join(queues, "", func(queue string) fragment {
		index++
		return bind(`
			UNION ALL (SELECT ?, 0, sort_key, id FROM task_queue FORCE INDEX (by_status)
			           WHERE status = 'pending' AND queue = ? AND ? ORDER BY sort_key, id LIMIT 1)
			UNION ALL (SELECT ?, 1, sort_key - ?, id FROM task_queue FORCE INDEX (by_status)
			           WHERE status = 'delayed' AND queue = ? ORDER BY sort_key, id LIMIT 1)`,
			index, queue, matches, index, microsNow, queue)
	})
	rows, err := query(ctx, s.db, statement, func(r *row) []any { return []any{&r.queue, &r.delayed, &r.Key, &r.ID} })
	if err != nil {
		return nil, 0, err
	}
	sightings := make([]Sighting, len(queues))
	for _, row := range rows {
		switch {
		case row.queue < 0:
			lastID = row.ID
		case row.delayed:
			sightings[row.queue].Delayed, sightings[row.queue].DueIn = true, micros(row.Key)
		default:
			sightings[row.queue].Ready, sightings[row.queue].First = true, row.Position
		}
	}
	return sightings, lastID, nil
}

// Arrival is a row that was inserted lately.
type Arrival struct {
	Position
	Queue string
	Ready bool // it is pending, and the filter admits it
}

// Arrivals returns the next few rows, of any queue, with ids above after. It costs the same whatever waits in the
// queues, but misses jobs that become ready later and transactions that commit out of order.
func (s *Store) Arrivals(ctx context.Context, after int64, filter Filter) ([]Arrival, error) {
	return query(ctx, s.db, bind(`
		SELECT id, priority, RTRIM(queue), status = 'pending' AND ?
		FROM task_queue FORCE INDEX (PRIMARY)
		WHERE id > ?
		ORDER BY id
		LIMIT 500`,
		filter.matches(), after),
		func(a *Arrival) []any { return []any{&a.ID, &a.Key, &a.Queue, &a.Ready} })
}

// HasUnfinished reports whether a job that the filter admits is pending, processing, due, or to be run again
// within horizon, in any of the queues.
func (s *Store) HasUnfinished(ctx context.Context, queues []string, filter Filter, horizon time.Duration) (bool, error) {
	if len(queues) == 0 {
		return false, nil
	}
	// One statement, so that a job cannot slip by between two statuses. Each part has the form of a sweep, because for
	// EXISTS over a list of statuses MySQL may read a large part of the index.
	first := func(status quern.Status, queue string, condition fragment) fragment {
		return bind(`
			(SELECT id FROM task_queue FORCE INDEX (by_status)
			 WHERE status = ? AND queue = ? AND ? AND ? ORDER BY sort_key, id LIMIT 1)`,
			status, queue, filter.matches(), condition)
	}
	soon := bind("sort_key <= ? + ? AND (claims > 0 OR available_at <= UTC_TIMESTAMP(6))", microsNow, horizon.Microseconds())
	found, err := query(ctx, s.db, join(queues, " UNION ALL ", func(queue string) fragment {
		return bind("? UNION ALL ? UNION ALL ?",
			first(quern.Pending, queue, "TRUE"), first(quern.Processing, queue, "TRUE"), first(quern.Delayed, queue, soon))
	}), only[int64])
	return len(found) > 0, err
}

// Head is the first job of one status and queue.
type Head struct {
	Status quern.Status
	Queue  string
	// Age is how long ago the job became due, if it is delayed, and otherwise how long ago it got its status.
	// It means nothing for a pending job.
	Age time.Duration
}

// Heads returns the head of every queue that has jobs of one of the statuses.
//
// It hops through the index from one queue to the next, because GROUP BY reads every entry when the statistics are
// stale. Given the result of an earlier call as hint, it makes all the hops it knows of in one statement.
func (s *Store) Heads(ctx context.Context, hint []Head, statuses ...quern.Status) ([]Head, error) {
	type lane struct {
		status quern.Status
		queue  string
	}
	var hops []fragment
	hop := func(status quern.Status, after fragment) {
		hops = append(hops, bind(`
			(SELECT ?, CAST(queue AS BINARY), ? - sort_key FROM task_queue FORCE INDEX (by_status)
			 WHERE status = ? AND ? ORDER BY queue, sort_key LIMIT 1)`,
			status, microsNow, status, after))
	}
	hopped, found := map[lane]bool{}, map[lane]bool{}
	hopFrom := func(head Head) {
		if from := (lane{head.Status, head.Queue}); !hopped[from] {
			hopped[from] = true
			hop(head.Status, bind("queue > ?", head.Queue))
		}
	}
	for _, status := range statuses {
		hop(status, "TRUE")
	}
	for _, head := range hint {
		hopFrom(head)
	}
	var heads []Head
	for len(hops) > 0 {
		const hopsPerStatement = 100
		n := min(len(hops), hopsPerStatement)
		rows, err := query(ctx, s.db, join(hops[:n], " UNION ALL ", func(hop fragment) fragment { return hop }),
			func(h *Head) []any { return []any{&h.Status, &h.Queue, &h.Age} })
		if err != nil {
			return nil, err
		}
		hops = hops[n:]
		for _, head := range rows {
			head.Queue, head.Age = trimName(head.Queue), micros(int64(head.Age))
			if !found[lane{head.Status, head.Queue}] {
				found[lane{head.Status, head.Queue}] = true
				heads = append(heads, head)
			}
			hopFrom(head)
		}
	}
	return heads, nil
}

// micros converts microseconds, saturating at about 290 years.
func micros(n int64) time.Duration {
	const most = 1<<63/1000 - 1
	return time.Duration(min(max(n, -most), most)) * time.Microsecond
}
