package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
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

// Swept is what a sweep found.
type Swept struct {
	Sightings []Sighting // one a queue
	LastID    int64      // the highest id of any job
	Wakeups   bool       // Admit has something to do
}

// queueTable is a table "queues" with the columns place and name. One subquery for each of its rows costs the server a
// fraction of a UNION with a part for each queue.
func queueTable(queues []string) fragment {
	names, _ := json.Marshal(queues) // strings always encode
	return bind(`JSON_TABLE(?, '$[*]' COLUMNS (
		place FOR ORDINALITY, name VARCHAR(200) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin PATH '$')) AS queues`, string(names))
}

// ofFirst is a subquery for each row of a queueTable: the value of its first job that has a status and meets a
// condition, or NULL. The index gives the order. Told to ORDER BY it, MariaDB may read the index from its start.
func ofFirst(value fragment, status quern.Status, condition fragment) fragment {
	return bind(`(SELECT ? FROM task_queue FORCE INDEX (by_status) WHERE status = ? AND queue = queues.name AND ? LIMIT 1)`, value, status, condition)
}

// Sweep looks at each queue from its head, in one statement. There must be at least one.
// It finds every ready job, but steps over whatever lies before it: other kinds, and index entries not yet purged.
func (s *Store) Sweep(ctx context.Context, queues []string, filter Filter) (Swept, error) {
	type row struct {
		place int
		first array[int64]
		dueIn sql.Null[int64]
	}
	swept := Swept{Sightings: make([]Sighting, len(queues))}
	rows, err := query(ctx, s.db, bind(`
		SELECT place, IFNULL(?, '[]'), ? - ?, IFNULL((SELECT MAX(id) FROM task_queue), 0), ? FROM ?`,
		ofFirst("CONCAT('[', sort_key, ',', id, ']')", quern.Pending, filter.matches()),
		ofFirst("sort_key", quern.Delayed, "TRUE"), microsNow, admissionDue, queueTable(queues)),
		func(r *row) []any { return []any{&r.place, &r.first, &r.dueIn, &swept.LastID, &swept.Wakeups} })
	for _, row := range rows {
		sighting := &swept.Sightings[row.place-1]
		if sighting.Ready = len(row.first) > 0; sighting.Ready {
			sighting.First = Position{row.first[0], row.first[1]}
		}
		sighting.Delayed, sighting.DueIn = row.dueIn.Valid, micros(row.dueIn.V)
	}
	return swept, err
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

// HasUnfinished reports whether a job that the filter admits is pending, processing, due, or to be run again or
// let through its gate within horizon, in any of the queues, and whether one is blocked.
func (s *Store) HasUnfinished(ctx context.Context, queues []string, filter Filter, horizon time.Duration) (unfinished, blocked bool, _ error) {
	if len(queues) == 0 {
		return false, false, nil
	}
	// One statement, so that a job cannot slip by between two statuses. It cannot use ofFirst, in which the servers make
	// no range of a condition on sort_key; and for EXISTS, MySQL may read a large part of the index.
	first := func(status quern.Status, queue string, condition fragment) fragment {
		return bind(`
			(SELECT status = 'blocked' FROM task_queue FORCE INDEX (by_status)
			 WHERE status = ? AND queue = ? AND ? AND ? ORDER BY sort_key, id LIMIT 1)`,
			status, queue, filter.matches(), condition)
	}
	soon := bind("sort_key <= ? + ? AND (claims > 0 OR available_at <= UTC_TIMESTAMP(6))", microsNow, horizon.Microseconds())
	found, err := query(ctx, s.db, join(queues, " UNION ALL ", func(queue string) fragment {
		return bind("? UNION ALL ? UNION ALL ? UNION ALL ? UNION ALL ?",
			first(quern.Blocked, queue, "TRUE"),
			bind(`
				(SELECT FALSE FROM task_gates AS clock FORCE INDEX (by_wake)
				 WHERE wake_at <= UTC_TIMESTAMP(6) + ? AND (
				     SELECT 1 FROM task_queue FORCE INDEX (by_status)
				     WHERE status = 'blocked' AND queue = ? AND sort_key = clock.id AND ? LIMIT 1)
				 LIMIT 1)`, horizon, queue, filter.matches()),
			first(quern.Pending, queue, "TRUE"), first(quern.Processing, queue, "TRUE"), first(quern.Delayed, queue, soon))
	}), only[bool])
	return slices.Contains(found, false), slices.Contains(found, true), err
}

// Head is the first job of one status and queue.
type Head struct {
	Status quern.Status
	Queue  string
	// Age is how long ago the job became due, if it is delayed, and otherwise how long ago it got its status.
	// It means nothing for a pending or a blocked job.
	Age time.Duration
}

// Heads returns the head of every queue that has jobs of one of the statuses.
//
// It hops through the index from one queue to the next, because GROUP BY reads every entry when the statistics are
// stale. Given the result of an earlier call as hint, it makes all the hops it knows of in one statement.
func (s *Store) Heads(ctx context.Context, hint []Head, statuses ...quern.Status) ([]Head, error) {
	return read(ctx, s, func(on Session) ([]Head, error) { return readHeads(ctx, on, hint, statuses...) })
}

func readHeads(ctx context.Context, on Session, hint []Head, statuses ...quern.Status) ([]Head, error) {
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
		rows, err := query(ctx, on, union(hops[:n]),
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
