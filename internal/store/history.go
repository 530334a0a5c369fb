package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/quern-queue/quern"
)

// Tally counts the attempts that ended in one queue.
type Tally struct {
	Completed int64
	Errors    int64 // attempts that went wrong, whether or not they were the last
	Failed    int64 // jobs that failed for good
	Duration  time.Duration
}

// Count adds a result, if it ends an attempt.
func (t *Tally) Count(result *Result) {
	switch {
	case result.Status == quern.Completed:
		t.Completed++
	case result.Status == quern.Failed:
		t.Failed++
		t.Errors++
	case result.Attempt > 0:
		t.Errors++
	default:
		return
	}
	t.Duration += result.Duration
}

// AddHistory adds each queue's tally to the present minute and hour.
func (s *Store) AddHistory(ctx context.Context, byQueue map[string]*Tally) error {
	var rows []fragment
	for _, span := range []int{60, 3600} { // in the order of the key, so that two of these cannot deadlock
		for _, queue := range slices.Sorted(maps.Keys(byQueue)) {
			t := byQueue[queue]
			rows = append(rows, bind("(?, UTC_TIMESTAMP() - INTERVAL TO_SECONDS(UTC_TIMESTAMP()) % ? SECOND, ?, ?, ?, ?, ?)",
				span, span, queue, t.Completed, t.Errors, t.Failed, t.Duration.Microseconds()))
		}
	}
	return execRows(ctx, s.db, `
		INSERT INTO task_history (span, started_at, queue, completed, errors, failed, duration_us) VALUES ?
		ON DUPLICATE KEY UPDATE
		    completed = completed + VALUES(completed), errors = errors + VALUES(errors),
		    failed = failed + VALUES(failed), duration_us = duration_us + VALUES(duration_us)`,
		rows)
}

const tallySums fragment = `SUM(completed), SUM(errors), SUM(failed), LEAST(SUM(duration_us) * 1000, 9223372036854775807)`

func (t *Tally) columns() []any { return []any{&t.Completed, &t.Errors, &t.Failed, &t.Duration} }

// RecentTallies returns each queue's tally for the present minute and those that began within the last period.
func (s *Store) RecentTallies(ctx context.Context, period time.Duration) (map[string]Tally, error) {
	type row struct {
		queue string
		Tally
	}
	rows, err := readRows(ctx, s, bind(`
		SELECT ?, ? FROM task_history WHERE span = 60 AND started_at > UTC_TIMESTAMP() - ? GROUP BY queue`,
		text("queue"), tallySums, period), func(r *row) []any { return append([]any{&r.queue}, r.columns()...) })
	byQueue := map[string]Tally{}
	for _, row := range rows {
		byQueue[row.queue] = row.Tally
	}
	return byQueue, err
}

// Period is the tally of a minute or an hour.
type Period struct {
	Start time.Time
	Tally
}

// History returns, in order, the minutes or hours from a time on in which anything ran. queue may be "" for all.
func (s *Store) History(ctx context.Context, queue string, span time.Duration, from time.Time) ([]Period, error) {
	return readRows(ctx, s, bind(`
		SELECT ?, ? FROM task_history WHERE span = ? AND started_at >= ? AND IFNULL(queue = ?, TRUE)
		GROUP BY started_at ORDER BY started_at`,
		microsOf("started_at"), tallySums, seconds(span), from, orNull(queue)),
		func(p *Period) []any { return append([]any{(*instant)(&p.Start)}, p.columns()...) })
}

func (s *Store) pruneHistory(ctx context.Context) error {
	_, err := exec(ctx, s.db, `
		DELETE FROM task_history
		WHERE span = 60 AND started_at < UTC_TIMESTAMP() - INTERVAL 2 HOUR
		   OR span = 3600 AND started_at < UTC_TIMESTAMP() - INTERVAL 31 DAY
		ORDER BY span, started_at, queue
		LIMIT 10000`)
	return err
}
