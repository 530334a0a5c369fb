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
	"github.com/quern-queue/quern/admin"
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

// change calls try, which changes a schedule's row, until it gets the lock. It first adds the row if the schedule is
// this scheduler's and has never run.
func (s *Scheduler) change(ctx context.Context, name string, try func() error) error {
	p, unknown := s.plan(name)
	if unknown == nil {
		if err := s.store.AddSchedule(ctx, name, p.Cron, p.Timezone); err != nil {
			return err
		}
	}
	for {
		switch err := try(); {
		case errors.Is(err, store.ErrTicking):
			s.config.Logger.Info("waiting for a tick that is under way", "schedule", name)
		case errors.Is(err, store.ErrNoSchedule):
			return cmp.Or(unknown, ErrNotFound)
		default:
			return err
		}
	}
}

// runNow adds to tx the jobs of a run beside the ticks.
func (s *Scheduler) runNow(ctx context.Context, tx store.Session, p *plan, row *store.Schedule) (Batch, error) {
	batch, err := s.enqueue(ctx, tx, p, p.tick(row.Now.Truncate(time.Second), row.LastAt))
	if err == nil {
		row.LastBatchID = batch.ID
		if row.Failures == 0 { // so the error was an earlier such run's
			row.LastError = ""
		}
	}
	return batch, err
}

// Trigger enqueues a schedule's jobs now, even if it is paused. The tick's ScheduledAt is the present second.
// It does not move the schedule: the next tick comes as it would have, with the same PreviousAt.
// For SkipOverlap these jobs count as the previous tick's.
func (s *Scheduler) Trigger(ctx context.Context, name string) (batch Batch, err error) {
	p, err := s.plan(name)
	if err != nil {
		return batch, err
	}
	err = s.change(ctx, name, func() error {
		return s.store.AwaitSchedule(ctx, name, func(tx store.Session, row *store.Schedule) (err error) {
			batch, err = s.runNow(ctx, tx, p, row)
			return err
		})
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
	return s.change(ctx, name, func() error { return admin.New(s.store.DB()).PauseSchedule(ctx, name) })
}

// Resume lets a paused schedule go on with its next tick. Those that passed meanwhile are not made up for.
func (s *Scheduler) Resume(ctx context.Context, name string) error {
	return s.change(ctx, name, func() error { return admin.New(s.store.DB()).ResumeSchedule(ctx, name) })
}

// List returns the schedules of every service in the database, and this scheduler's that have never run, by name.
func (s *Scheduler) List(ctx context.Context) ([]admin.Schedule, error) {
	all, err := admin.New(s.store.DB()).Schedules(ctx)
	if err != nil {
		return nil, err
	}
	now, err := s.store.Now(ctx)
	for name, p := range s.plans {
		i, found := slices.BinarySearchFunc(all, name, func(s admin.Schedule, name string) int { return strings.Compare(s.Name, name) })
		if !found {
			all = slices.Insert(all, i, admin.Schedule{Name: name})
		}
		if all[i].NextRun.IsZero() {
			all[i].Cron, all[i].Timezone, all[i].NextRun = p.Cron, p.spec.Zone.String(), p.spec.Next(now).In(p.spec.Zone)
		}
	}
	return all, err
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
