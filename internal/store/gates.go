package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
)

// windDown is how long a job that was cancelled while it ran keeps its place at its gate: the time for its worker to
// notice, and for its handler to return.
const windDown = 4 * time.Second

// gate is an order key or a limit key, as one round of Admit finds it. Its line is the blocked jobs whose sort_key is
// its id, in any queue. Its holders are counted from their rows each time, so no place can leak.
type gate struct {
	id int64
	meter
	running, unstarted int
	line               []int64 // the first jobs, in order
	returning          int64   // the holder of an order key, back from a delay or retried
	wakeAt             time.Time
	stored             struct{ nextStart, wakeAt time.Time }
	longestUnstarted   time.Duration
}

func isOrdered(gateID int64) bool { return gateID%2 == 1 }

// openGates lets jobs through these gates, and through those whose time has come.
func (a *admitter) openGates(ctx context.Context, ids []int64) error {
	due, err := query(ctx, a.tx, bind(`SELECT id FROM task_gates FORCE INDEX (by_wake) WHERE wake_at <= ? ORDER BY wake_at LIMIT ?`,
		a.now, a.limit), only[int64])
	if ids = lists.Distinct(append(ids, due...)); err != nil || len(ids) == 0 {
		return err
	}
	gates := make(map[int64]*gate, len(ids))
	for _, id := range ids {
		gates[id] = &gate{id: id, meter: meter{now: a.now}}
	}
	for _, step := range []func(context.Context, []int64, map[int64]*gate) error{a.readClocks, a.countHolders, a.readLines, a.letThrough} {
		if err := step(ctx, ids, gates); err != nil {
			return err
		}
	}
	return nil
}

// countHolders also drops those that no longer count.
func (a *admitter) countHolders(ctx context.Context, ids []int64, gates map[int64]*gate) error {
	type holder struct {
		gate, jobID int64
		status      quern.Status // "" if the job is gone, or has another gate now
		waits, ran  bool
		changed     time.Time
		spacing     time.Duration // from changed until its rate allows the start after its own
	}
	holders, err := query(ctx, a.tx, bind(`
		SELECT holder.gate, holder.job_id, ?, job.waits IS TRUE, IFNULL(job.worker_id <> 0, FALSE), ?,
		       IFNULL(1000 * IF(job.claims > 0 AND job.start_every_us BETWEEN ? AND 4294967295000000,
		           CAST(job.start_every_us AS SIGNED) - IF(job.status = 'processing', 0, CAST(job.duration_ms AS SIGNED) * 1000), 0), 0)
		FROM ?
		STRAIGHT_JOIN task_holders AS holder FORCE INDEX (PRIMARY) ON holder.gate = ids.id
		LEFT JOIN task_queue AS job FORCE INDEX (PRIMARY) ON job.id = holder.job_id AND job.gate = holder.gate`,
		text("job.status"), microsOf("job.updated_at"), rateSlack.Microseconds(), idTable(ids)),
		func(h *holder) []any {
			return []any{&h.gate, &h.jobID, &h.status, &h.waits, &h.ran, (*instant)(&h.changed), &h.spacing}
		})
	if err != nil {
		return err
	}
	var done []fragment
	for _, h := range holders {
		g, since := gates[h.gate], a.now.Sub(h.changed)
		// The rate was charged when the job was let through, and it may have started much later.
		if next := h.changed.Add(h.spacing - rateSlack); h.spacing > 0 && h.status != quern.Pending && next.After(g.nextStart) {
			g.nextStart = next
		}
		switch {
		case h.status == quern.Processing:
			g.running++
		case h.status == quern.Pending:
			g.running, g.unstarted, g.longestUnstarted = g.running+1, g.unstarted+1, max(g.longestUnstarted, since)
		case h.ran && since > -time.Second && since < windDown:
			g.running, g.wakeAt = g.running+1, h.changed.Add(windDown)
		case !isOrdered(g.id) || h.status == "" || h.status == quern.Completed || h.status == quern.Cancelled,
			h.status == quern.Blocked && h.waits: // it is still in line, where an earlier job may have come back
			done = append(done, bind("[?,?]", h.gate, h.jobID))
		default:
			if g.running++; h.status == quern.Blocked {
				g.returning = h.jobID
			}
		}
	}
	return execRows(ctx, a.tx, `
		DELETE holder
		FROM JSON_TABLE('[?]', '$[*]' COLUMNS (gate BIGINT PATH '$[0]', job_id BIGINT PATH '$[1]')) AS done
		STRAIGHT_JOIN task_holders AS holder FORCE INDEX (PRIMARY) ON holder.gate = done.gate AND holder.job_id = done.job_id`,
		done)
}

func (a *admitter) readClocks(ctx context.Context, ids []int64, gates map[int64]*gate) error {
	clocks, err := query(ctx, a.tx, bind(`
		SELECT ids.id, ?, ? FROM ? STRAIGHT_JOIN task_gates AS gate FORCE INDEX (PRIMARY) ON gate.id = ids.id`,
		microsOf("next_start_at"), microsOf("wake_at"), idTable(ids)),
		func(g *gate) []any { return []any{&g.id, (*instant)(&g.nextStart), (*instant)(&g.wakeAt)} })
	for _, clock := range clocks {
		g := gates[clock.id]
		g.nextStart, g.stored.nextStart, g.stored.wakeAt = clock.nextStart, clock.nextStart, clock.wakeAt
	}
	return err
}

// letThrough makes holders of the jobs that there is room for, and sets the gates' clocks.
func (a *admitter) letThrough(ctx context.Context, ids []int64, gates map[int64]*gate) error {
	gateOf := map[int64]*gate{}
	for _, g := range gates {
		for _, job := range g.line[:min(len(g.line), g.room(g.running, g.unstarted))] {
			gateOf[job] = g
		}
		if g.returning != 0 {
			gateOf[g.returning] = g
		}
	}
	wanted := slices.Collect(maps.Keys(gateOf))
	admitted, err := lockJobs(ctx, a.tx, wanted, "status = 'blocked'")
	if err != nil {
		return err
	}
	for _, missed := range without(wanted, admitted) {
		a.again.gates, a.Stuck = append(a.again.gates, gateOf[missed].id), true
	}
	passed := map[int64]int{}
	err = execRows(ctx, a.tx, `INSERT INTO task_holders (job_id, gate) VALUES ? ON DUPLICATE KEY UPDATE gate = gate`,
		lists.Map(admitted, func(job int64) fragment {
			passed[gateOf[job].id]++
			return bind("(?, ?)", job, gateOf[job].id)
		}))
	if err != nil {
		return err
	}
	// The first in an order holds the key even while it waits for its parents or its time.
	a.Released += len(admitted)
	if err := setStatus(ctx, a.tx, admitted, fragment(`IF(waits, 'blocked', IF(available_at > UTC_TIMESTAMP(6), 'delayed', 'pending'))`)); err != nil {
		return err
	}

	var clocks []fragment
	for _, id := range ids {
		g, n := gates[id], passed[id]
		nextStart := g.nextStart
		if g.Every > 0 && n > 0 {
			nextStart = g.after(n)
		}
		switch left, room := len(g.line) > n, g.Concurrency == 0 || g.running+n < g.Concurrency; {
		case left && room && g.Every > 0:
			// A claim leaves no wake-up, so while unstarted jobs are what holds the line back, the gate looks again.
			if g.wakeAt = nextStart; nextStart.Sub(a.now) < rateSlack/5 {
				g.wakeAt = a.now.Add(min(max(g.Every/4, g.longestUnstarted/4, rateSlack/5), time.Second))
			}
		case n > 1 && room: // its share of this round may have been what ran out
			a.again.gates, a.More = append(a.again.gates, id), true
		}
		if wait := g.wakeAt.Sub(a.now); !g.wakeAt.IsZero() && (a.NextIn == 0 || wait < a.NextIn) {
			a.NextIn = wait
		}
		if !g.wakeAt.Equal(g.stored.wakeAt) || !nextStart.Equal(g.stored.nextStart) {
			clocks = append(clocks, bind("(?, ?, ?)", id, orNull(nextStart), orNull(g.wakeAt)))
		}
	}
	return execRows(ctx, a.tx, `
		INSERT INTO task_gates (id, next_start_at, wake_at) VALUES ?
		ON DUPLICATE KEY UPDATE next_start_at = VALUES(next_start_at), wake_at = VALUES(wake_at)`, clocks)
}

// pruneGates deletes the clocks that hold nothing back.
func (s *Store) pruneGates(ctx context.Context, limit int) error {
	return s.transact(ctx, func(tx Session) error {
		if busy, err := (&admitter{tx: tx}).takeTurn(ctx); err != nil || busy {
			return err
		}
		_, err := exec(ctx, tx, bind(`
			DELETE FROM task_gates
			WHERE id <> 0 AND wake_at IS NULL AND (next_start_at IS NULL OR next_start_at < UTC_TIMESTAMP(6) - INTERVAL 1 SECOND)
			ORDER BY wake_at, next_start_at, id
			LIMIT ?`, 10*limit))
		return err
	})
}

// pruneHolders wakes the gates of holders that were deleted by hand, of the next limit after a gate, which it moves on.
func (s *Store) pruneHolders(ctx context.Context, after *int64, limit int) error {
	holders, err := query(ctx, s.db, bind(`
		SELECT gate, EXISTS (SELECT 1 FROM task_queue WHERE id = job_id) FROM task_holders WHERE gate > ? ORDER BY gate LIMIT ?`,
		*after, limit), positionColumns)
	if err != nil {
		return err
	}
	if *after = 0; len(holders) == limit {
		*after = holders[limit-1].Key
	}
	holders = slices.DeleteFunc(holders, func(p Position) bool { return p.ID != 0 })
	return Wakeup{gates: lists.Map(holders, func(p Position) int64 { return p.Key })}.leave(ctx, s.db)
}
