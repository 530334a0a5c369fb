// Package prom has Prometheus metrics: [Database] for what all processes share, and [Runs] for what one worker does.
package prom

import (
	"context"
	"database/sql"
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/memo"
)

var (
	up          = gauge("database_up", "Whether the database could be read.")
	jobs        = gauge("queue_jobs", "Jobs in the queue, by status; completed and cancelled ones are left out.", "queue", "status")
	oldestWait  = gauge("queue_oldest_wait_seconds", "The longest that any of the queue's next jobs has been ready.", "queue")
	paused      = gauge("queue_paused", "Whether the queue is paused.", "queue")
	workers     = gauge("queue_workers", "Live workers that serve the queue.", "queue")
	unserved    = gauge("queue_unserved_jobs", "Ready jobs, of the queue's first 500, that no live worker will take.", "queue")
	scheduleLag = gauge("schedule_lag_seconds", "How long the schedule's next tick is overdue.", "schedule")
	failing     = gauge("schedule_failing", "Whether the schedule's last try at a tick failed.", "schedule")

	counted = []quern.Status{quern.Pending, quern.Delayed, quern.Blocked, quern.Processing, quern.Failed, quern.Buried}
)

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("quern_"+name, help, labels, nil)
}

type database struct {
	admin   *admin.Admin
	reading memo.Reading[reading]
}

type reading struct {
	admin.Stats
	schedules []admin.Schedule
}

// Database returns a collector of the state of the queues and schedules. Its counts are exact. It reuses a reading for
// forty times as long as that took, up to 30 s, so scrapes cost the database little even with millions waiting.
func Database(db *sql.DB) prometheus.Collector { return &database{admin: admin.New(db)} }

func (d *database) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{up, jobs, oldestWait, paused, workers, unserved, scheduleLag, failing} {
		descs <- desc
	}
}

func (d *database) Collect(metrics chan<- prometheus.Metric) {
	send := func(desc *prometheus.Desc, value float64, labels ...string) {
		// It fails on a name that is not UTF-8, which MariaDB can store.
		if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...); err == nil {
			metrics <- metric
		}
	}
	r, err := d.reading.Get(func(ctx context.Context) (reading, error) {
		stats, err := d.admin.Stats(ctx, counted...)
		schedules, scheduleErr := d.admin.Schedules(ctx)
		return reading{stats, schedules}, errors.Join(err, scheduleErr)
	})
	if send(up, number(err == nil)); err != nil {
		return
	}
	for _, queue := range r.Queues {
		for _, status := range counted {
			count, _ := queue.Count(status)
			send(jobs, float64(count), queue.Name, string(status))
		}
		var stranded int64
		for _, u := range r.Unserved {
			if u.Queue == queue.Name {
				stranded += u.Jobs
			}
		}
		send(unserved, float64(stranded), queue.Name)
		send(oldestWait, queue.WaitSeconds, queue.Name)
		send(paused, number(queue.Paused), queue.Name)
		send(workers, float64(queue.Workers), queue.Name)
	}
	for _, schedule := range r.schedules {
		send(scheduleLag, schedule.LateSeconds, schedule.Name)
		send(failing, number(schedule.LastError != ""), schedule.Name)
	}
}

func number(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
