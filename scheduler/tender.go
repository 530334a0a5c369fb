package scheduler

import (
	"cmp"
	"context"
	"time"

	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/trouble"
)

// tender looks after one schedule in one process.
type tender struct {
	*Scheduler
	plan     *plan
	started  time.Time // by the database's clock
	since    time.Time // when it last got in touch with the database, by that clock; zero after trouble
	trouble  *trouble.Reporter
	caughtUp func()
	yielding bool // another definition of the schedule has its row
}

// run returns between two visits when idle ends, and at once when ctx does.
func (t *tender) run(ctx, idle context.Context) {
	defer t.caughtUp()
	for busy := 0; ; {
		pause, found, err := t.visit(ctx)
		if err == nil && !found {
			// Nearly always a peer has the row locked for this very tick. If it dies, the tick falls to the others.
			pause, busy = min(10*time.Millisecond<<min(busy, 10), tolerance/4), busy+1
			err = t.store.AddSchedule(ctx, t.plan.Name, t.plan.Cron, t.plan.Timezone)
		} else {
			busy = 0
		}
		if !t.trouble.Check(ctx, "run schedules", err) {
			pause, t.since = trouble.RetryPause, time.Time{}
		}
		if !trouble.Sleep(idle, pause) {
			t.leave(ctx)
			return
		}
	}
}

// visit does whatever the schedule's row calls for, and returns how long to wait before the next visit.
func (t *tender) visit(ctx context.Context) (pause time.Duration, found bool, err error) {
	var read time.Time
	var report func()
	var after store.Schedule
	found, err = t.store.ChangeSchedule(ctx, t.plan.Name, func(tx store.Session, row *store.Schedule) (err error) {
		read, t.since = time.Now(), cmp.Or(t.since, row.Now)
		if t.adopt(row) {
			owed := row.NextAt
			due := t.plan.due(row, t.since)
			if !row.Paused && row.NextAt.After(owed) {
				t.config.Logger.Warn("missed ticks are dropped", "schedule", t.plan.Name, "from", owed, "until", row.NextAt)
			}
			if due {
				report, err = t.tick(ctx, tx, row)
			} else if row.Now.Sub(row.RunAskedAt) < time.Minute {
				report, err = t.asked(ctx, tx, row)
			}
		}
		after = *row
		return err
	})
	if err != nil || !found {
		return 0, found, err
	}
	if report != nil {
		report()
	}
	if t.yielding {
		t.caughtUp()
		return tolerance / 8, true, nil
	}
	if pause = wait(&after); pause > 0 {
		t.caughtUp()
	}
	return min(pause-time.Since(read), t.config.Lease/5, 5*time.Second), true, nil
}

func (t *tender) adopt(row *store.Schedule) bool {
	adopted := t.plan.adopt(row, t.started, t.config.Lease)
	if !adopted && !t.yielding {
		t.config.Logger.Warn("a process that started later defines this schedule differently, and runs it while it lives; "+
			"unless this is a deploy, give the two different names", "schedule", t.plan.Name)
	}
	t.yielding = !adopted
	return adopted
}

// tick runs the tick at row.NextAt, and returns what to log once that is committed.
func (t *tender) tick(ctx context.Context, tx store.Session, row *store.Schedule) (report func(), err error) {
	start, tick := time.Now(), t.plan.tick(row.NextAt, row.LastAt)
	log := t.config.Logger.With("schedule", t.plan.Name, "scheduled_at", tick.ScheduledAt)
	if t.plan.SkipOverlap {
		switch overlaps, err := store.BatchIsUnfinished(ctx, tx, row.LastBatchID); {
		case err != nil:
			return nil, err
		case overlaps && t.plan.Missed == MissedAll && row.NextAt.Before(t.since.Add(-tolerance)):
			row.RetryAt = row.Now.Add(time.Second) // missed ticks are made up for one after another
			return nil, nil
		case overlaps:
			t.plan.pass(row, row.NextAt)
			return func() { log.Warn("tick skipped: jobs of the previous one are unfinished") }, nil
		}
	}
	batch, err := t.enqueue(ctx, tx, t.plan, tick)
	switch {
	case store.IsTxLost(err) || ctx.Err() != nil:
		return nil, cmp.Or(err, ctx.Err())
	case err != nil:
		failed(row, err, time.Since(start))
		return func() { log.Error("tick failed, and will be tried again", "error", row.LastError) }, nil
	}
	row.LastAt, row.LastBatchID, row.LastError = row.NextAt, batch.ID, ""
	t.plan.pass(row, row.NextAt)
	return func() { log.Info("tick enqueued", "jobs", batch.Jobs, "batch_id", batch.ID) }, nil
}

// asked makes the run that someone has asked for. If that fails it is not tried again.
func (t *tender) asked(ctx context.Context, tx store.Session, row *store.Schedule) (report func(), err error) {
	batch, err := t.runNow(ctx, tx, t.plan, row)
	switch row.RunAskedAt = (time.Time{}); {
	case store.IsTxLost(err) || ctx.Err() != nil:
		return nil, cmp.Or(err, ctx.Err())
	case err != nil:
		row.LastError = store.ErrorText(err.Error())
		return func() {
			t.config.Logger.Error("the run that was asked for failed", "schedule", t.plan.Name, "error", row.LastError)
		}, nil
	}
	return func() {
		t.config.Logger.Info("run enqueued on request", "schedule", t.plan.Name, "jobs", batch.Jobs, "batch_id", batch.ID)
	}, nil
}

// leave lets a process with another definition take over without waiting for the lease. If peers with this one
// remain, one of them tends the row again at its next visit.
func (t *tender) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = t.store.ChangeSchedule(ctx, t.plan.Name, func(_ store.Session, row *store.Schedule) error { // or the lease runs out
		if soon := row.Now.Add(t.config.Lease / 4); row.Definition == t.plan.definition && row.TendedUntil.After(soon) {
			row.TendedUntil = soon
		}
		return nil
	})
}
