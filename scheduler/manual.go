package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/cron"
	"github.com/quern-queue/quern/internal/store"
)

// ErrNotFound is wrapped by the error for a schedule that is not known.
var ErrNotFound = errors.New("no such schedule")

func (s *Scheduler) plan(name string) (*plan, error) {
	if p, ok := s.plans[name]; ok {
		return p, nil
	}
	if len(s.plans) == 0 {
		return nil, fmt.Errorf("%w: %q; this program and its config define none", ErrNotFound, name)
	}
	return nil, fmt.Errorf("%w: %q; this program and its config define %s", ErrNotFound, name, strings.Join(slices.Sorted(maps.Keys(s.plans)), ", "))
}

// change changes a schedule's row, which it first adds if the schedule is this scheduler's and has never run.
func (s *Scheduler) change(ctx context.Context, name string, change func(store.Session, *store.Schedule) error) error {
	p, unknown := s.plan(name)
	if unknown == nil {
		if err := s.store.AddSchedule(ctx, name, p.Cron, p.Timezone); err != nil {
			return err
		}
	}
	for {
		found, err := s.store.ChangeSchedule(ctx, name, true, change)
		switch {
		case !found && store.IsLockTimeout(err):
			s.config.Logger.Info("waiting for a tick that is under way", "schedule", name)
		case !found && err == nil:
			return cmp.Or(unknown, ErrNotFound)
		default:
			return err
		}
	}
}

// Trigger enqueues a schedule's jobs now, even if it is paused. The tick's ScheduledAt is the present second.
// It does not move the schedule: the next tick comes as it would have, with the same PreviousAt.
// For SkipOverlap these jobs count as the previous tick's.
func (s *Scheduler) Trigger(ctx context.Context, name string) (batch Batch, err error) {
	p, err := s.plan(name)
	if err != nil {
		return batch, err
	}
	err = s.change(ctx, name, func(tx store.Session, row *store.Schedule) (err error) {
		batch, err = s.enqueue(ctx, tx, p, p.tick(row.Now.Truncate(time.Second), row.LastAt))
		row.LastBatchID = batch.ID
		return err
	})
	if err != nil {
		return Batch{}, err
	}
	return batch, nil
}

// DryRun returns how many jobs Trigger would enqueue, and the first five. It changes nothing.
func (s *Scheduler) DryRun(ctx context.Context, name string) (count int, sample []quern.Task, err error) {
	p, err := s.plan(name)
	if err != nil {
		return 0, nil, err
	}
	rows, now, err := s.rows(ctx)
	if err != nil {
		return 0, nil, err
	}
	for task, err := range s.tasks(ctx, p, p.tick(now.Truncate(time.Second), rows[name].LastAt)) {
		if err = cmp.Or(err, task.Validate()); err == nil {
			task, err = task.Keyed()
		}
		if err != nil {
			return 0, nil, err
		}
		if count++; count <= 5 {
			sample = append(sample, task)
		}
	}
	return count, sample, nil
}

// Pause drops a schedule's ticks, in every process, until Resume. The schedule may be another service's.
func (s *Scheduler) Pause(ctx context.Context, name string) error {
	return s.change(ctx, name, func(_ store.Session, row *store.Schedule) error {
		row.Paused = true
		return nil
	})
}

// Resume lets a paused schedule go on with its next tick. Those that passed meanwhile are not made up for.
func (s *Scheduler) Resume(ctx context.Context, name string) error {
	return s.change(ctx, name, func(_ store.Session, row *store.Schedule) error {
		if row.Paused && !row.NextAt.IsZero() && row.NextAt.Before(row.Now) {
			spec, err := cron.Parse(row.Cron, row.Timezone)
			if err != nil {
				return err
			}
			(&plan{spec: spec}).pass(row, row.Now)
		}
		row.Paused = false
		return nil
	})
}

// State is where a schedule stands. Its times are in its zone.
type State struct {
	Name     string `json:"name"`
	Cron     string `json:"cron"`
	Timezone string `json:"timezone"`
	Paused   bool   `json:"paused"`
	// Running is false if no scheduler has tended it for a lease: all are stopped, or it has been removed.
	Running bool      `json:"running"`
	LastRun time.Time `json:"last_run,omitzero"`
	// NextRun is in the past while a tick is failing, or no scheduler is running.
	NextRun   time.Time `json:"next_run,omitzero"`
	LastError string    `json:"last_error,omitempty"` // cleared by the next tick that succeeds
}

// List returns the schedules of every service in the database, and this scheduler's that have never run, by name.
func (s *Scheduler) List(ctx context.Context) ([]State, error) {
	rows, now, err := s.rows(ctx)
	if err != nil {
		return nil, err
	}
	for name, p := range s.plans {
		if row := rows[name]; row.NextAt.IsZero() {
			row.Name, row.Cron, row.Timezone, row.NextAt = name, p.Cron, p.Timezone, p.spec.Next(now)
			rows[name] = row
		}
	}
	states := []State{}
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		row := rows[name]
		zone, err := time.LoadLocation(row.Timezone)
		if err != nil {
			zone = time.UTC // the schedule of a newer program, with a newer zone
		}
		states = append(states, State{
			Name: name, Cron: row.Cron, Timezone: zone.String(), Paused: row.Paused, Running: row.TendedUntil.After(now),
			LastRun: row.LastAt.In(zone), NextRun: row.NextAt.In(zone), LastError: row.LastError,
		})
	}
	return states, nil
}

func (s *Scheduler) rows(ctx context.Context) (map[string]store.Schedule, time.Time, error) {
	all, err := s.store.Schedules(ctx)
	if err != nil {
		return nil, time.Time{}, err
	}
	rows := map[string]store.Schedule{}
	for _, row := range all {
		rows[row.Name] = row
	}
	now, err := s.store.Now(ctx)
	return rows, now, err
}
