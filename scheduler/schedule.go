package scheduler

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/cron"
	"github.com/quern-queue/quern/internal/usersql"
	"github.com/quern-queue/quern/producer"
)

// Schedule says what to enqueue, and when.
type Schedule struct {
	// Name identifies the schedule in the database, across restarts and among all services that share it.
	Name string
	// Cron has five fields, or six with seconds first, or is one of @hourly, @daily, @weekly, @monthly, @yearly and
	// "@every 90s". A job at a fixed time of day runs exactly once on the days when the clocks change.
	Cron string
	// Timezone is an IANA name, such as Asia/Shanghai. It is required if Cron names an hour or a day.
	Timezone string

	// Task is what each tick enqueues. With ForEach it is the pattern of each row's job.
	Task quern.Task
	// ForEach is a SELECT. Each row becomes a job whose params are the row, as a JSON object. It may use
	// :scheduled_at and :previous_at, which are wall times in Timezone, and :scheduled_unix and :previous_unix.
	ForEach string
	// ForEachFunc takes the place of Task and ForEach: a tick enqueues all that it yields, or nothing.
	// It may be called again for the same tick, after an error or a crash.
	ForEachFunc func(ctx context.Context, tick Tick) iter.Seq2[quern.Task, error]

	// OnFinish and OnSuccess are the follow-ups of each tick's batch, if any. See [producer.Batch].
	OnFinish, OnSuccess *quern.Task

	// Missed says what becomes of ticks that passed while no scheduler was running.
	Missed Missed
	// SkipOverlap skips a tick while jobs of the previous one are waiting or running.
	SkipOverlap bool
}

// Missed is a policy for ticks that are found over two seconds late.
type Missed int

// The policies for missed ticks.
const (
	MissedOnce Missed = iota // run the latest of them, and drop the others; the default
	MissedAll                // run each, in order
	MissedSkip               // run none
)

// Tick is one run of a schedule. Its times are in the schedule's zone.
type Tick struct {
	// ScheduledAt is when the tick was due, however late it runs.
	ScheduledAt time.Time
	// PreviousAt is the last tick that ran, so the spans from one to the other leave no gap. For the first tick it is
	// the expression's time before it.
	PreviousAt time.Time
}

func (t Tick) values() usersql.Values {
	return usersql.Values{
		"scheduled_at":   fmt.Appendf(nil, "%q", t.ScheduledAt.Format(time.DateTime)),
		"previous_at":    fmt.Appendf(nil, "%q", t.PreviousAt.Format(time.DateTime)),
		"scheduled_unix": fmt.Append(nil, t.ScheduledAt.Unix()),
		"previous_unix":  fmt.Append(nil, t.PreviousAt.Unix()),
	}
}

// Validate returns the reason for which [New] would refuse the schedule, or nil.
func (s Schedule) Validate() error {
	_, err := compile(s)
	return err
}

// plan is a schedule that has been checked and parsed.
type plan struct {
	Schedule
	spec       cron.Spec
	query      usersql.Statement
	definition string
}

func compile(s Schedule) (p *plan, err error) {
	p = &plan{Schedule: s}
	if err := quern.ValidateName(s.Name); err != nil {
		return nil, err
	}
	if p.spec, err = cron.Parse(s.Cron, s.Timezone); err != nil {
		return nil, err
	}
	switch {
	case s.Missed < MissedOnce || s.Missed > MissedSkip:
		return nil, fmt.Errorf("%d is no policy for missed ticks", s.Missed)
	case s.ForEachFunc != nil && (s.ForEach != "" || s.Task.Kind != ""):
		return nil, errors.New("ForEachFunc yields the tasks, so leave Task and ForEach empty")
	case s.ForEachFunc == nil:
		if err := s.Task.Validate(); err != nil {
			return nil, err
		}
	}
	if err := (producer.Batch{Name: s.Name, OnFinish: s.OnFinish, OnSuccess: s.OnSuccess}).Validate(); err != nil {
		return nil, err
	}
	if s.ForEach != "" {
		if p.query, err = usersql.ParseSelect(s.ForEach); err == nil {
			_, err = p.query.Bind(Tick{}.values())
		}
		if err != nil {
			return nil, fmt.Errorf("for_each: %w", err)
		}
	}
	described, err := json.Marshal([]any{s.Cron, s.Timezone, s.Task, s.ForEach, s.Missed, s.SkipOverlap, s.OnFinish, s.OnSuccess})
	sum := sha256.Sum256(described)
	p.definition = hex.EncodeToString(sum[:16])
	return p, err
}

// tick returns the tick at a time. last is the last that ran, or zero.
func (p *plan) tick(at, last time.Time) Tick {
	if last.IsZero() {
		last = p.spec.Latest(at.Add(-time.Second))
	}
	return Tick{at.In(p.spec.Zone), last.In(p.spec.Zone)}
}

// Preview returns the ticks of an expression after from, in its zone, without end.
func Preview(expression, timezone string, from time.Time) (iter.Seq[time.Time], error) {
	spec, err := cron.Parse(expression, timezone)
	if err != nil {
		return nil, err
	}
	return func(yield func(time.Time) bool) {
		for tick := spec.Next(from); yield(tick.In(spec.Zone)); {
			tick = spec.Next(tick)
		}
	}, nil
}
