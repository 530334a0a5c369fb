package admin

import (
	"context"
	"errors"
	"time"

	"github.com/quern-queue/quern/internal/cron"
	"github.com/quern-queue/quern/internal/lists"
	"github.com/quern-queue/quern/internal/store"
)

// Schedule is where a schedule stands. Its times are in its zone.
type Schedule struct {
	Name     string `json:"name"`
	Cron     string `json:"cron"`
	Timezone string `json:"timezone"`
	Paused   bool   `json:"paused"`
	// Running is false if no scheduler has tended it for a lease: all are stopped, or it has been removed.
	Running bool      `json:"running"`
	LastRun time.Time `json:"last_run,omitzero"`
	// NextRun is in the past while a tick is failing, or no scheduler is running. LateSeconds says how far, unless it is paused.
	NextRun     time.Time `json:"next_run,omitzero"`
	LateSeconds float64   `json:"late_seconds,omitempty"`
	LastBatchID int64     `json:"last_batch_id,omitempty"`
	LastError   string    `json:"last_error,omitempty"` // cleared by the next tick that succeeds
}

// Schedules returns those of every service in the database, by name.
func (a *Admin) Schedules(ctx context.Context) ([]Schedule, error) {
	rows, err := a.store.Schedules(ctx)
	return lists.Map(rows, func(row store.Schedule) Schedule {
		zone, err := time.LoadLocation(row.Timezone)
		if err != nil {
			zone = time.UTC // the schedule of a newer program, with a newer zone
		}
		s := Schedule{
			Name: row.Name, Cron: row.Cron, Timezone: zone.String(), Paused: row.Paused, Running: row.TendedUntil.After(row.Now),
			LastRun: row.LastAt.In(zone), NextRun: row.NextAt.In(zone), LastBatchID: row.LastBatchID, LastError: row.LastError,
		}
		if !row.Paused && !row.NextAt.IsZero() {
			s.LateSeconds = max(row.Now.Sub(row.NextAt), 0).Seconds()
		}
		return s
	}), err
}

// PauseSchedule drops a schedule's ticks, in every process, until ResumeSchedule.
func (a *Admin) PauseSchedule(ctx context.Context, name string) error {
	return a.changeSchedule(ctx, name, func(row *store.Schedule) error {
		row.Paused = true
		return nil
	})
}

// ResumeSchedule lets a paused schedule go on with its next tick. Those that passed meanwhile are not made up for.
func (a *Admin) ResumeSchedule(ctx context.Context, name string) error {
	return a.changeSchedule(ctx, name, func(row *store.Schedule) error {
		if row.Paused && !row.NextAt.IsZero() && row.NextAt.Before(row.Now) {
			spec, err := cron.Parse(row.Cron, row.Timezone)
			if err != nil {
				return err
			}
			row.MoveOn(spec.Next(row.Now))
		}
		row.Paused = false
		return nil
	})
}

// RunSchedule asks the processes that run a schedule to enqueue its jobs once, within five seconds, even if it is paused.
// If all have just died, the request lapses after a minute.
func (a *Admin) RunSchedule(ctx context.Context, name string) error {
	return a.changeSchedule(ctx, name, func(row *store.Schedule) error {
		if row.RunAskedAt = row.Now; row.TendedUntil.Before(row.Now) {
			return refusedf(`no process is running the schedule %q: start one, or use "quern schedule trigger" with its config`, name)
		}
		return nil
	})
}

func (a *Admin) changeSchedule(ctx context.Context, name string, change func(*store.Schedule) error) error {
	switch err := a.store.AwaitSchedule(ctx, name, func(_ store.Session, row *store.Schedule) error { return change(row) }); {
	case errors.Is(err, store.ErrNoSchedule):
		return notFoundf("%w: %q", err, name)
	case errors.Is(err, store.ErrTicking):
		return refusedf("%w", err)
	default:
		return err
	}
}
