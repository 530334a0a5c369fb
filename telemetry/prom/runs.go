package prom

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/outcome"
	"github.com/quern-queue/quern/worker"
)

// Runs is a collector of what a worker's handlers do. Register it, and give the worker its Middleware first.
type Runs struct {
	outcomes, rescues *prometheus.CounterVec
	wait, run         *prometheus.HistogramVec
}

// NewRuns returns a collector that has seen nothing.
func NewRuns() *Runs {
	labels := []string{"queue", "kind"}
	histogram := func(name, help string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: name, Help: help, Buckets: []float64{0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 1800, 7200},
		}, labels)
	}
	return &Runs{
		outcomes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "quern_job_runs_total", Help: "Runs of handlers, by outcome: completed, retried, failed, buried or released.",
		}, []string{"queue", "kind", "outcome"}),
		rescues: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "quern_job_rescues_total", Help: "Runs of jobs that were rescued from a worker that had died or lost its connection.",
		}, labels),
		wait: histogram("quern_job_wait_seconds", "The time from when a job was due until its run began."),
		run:  histogram("quern_job_run_seconds", "The time that a run took."),
	}
}

// Middleware is a [worker.Middleware].
func (r *Runs) Middleware(next worker.HandlerFunc) worker.HandlerFunc {
	return func(ctx context.Context, job *quern.Job) error {
		start := time.Now()
		r.wait.WithLabelValues(job.Queue, job.Kind).Observe(max(start.Sub(job.AvailableAt), 0).Seconds())
		// These begin at 0 with a kind's first run, since Prometheus sees no increase in a counter that appears at 1.
		r.rescues.WithLabelValues(job.Queue, job.Kind).Add(number(job.Rescues > 0))
		r.outcomes.WithLabelValues(job.Queue, job.Kind, "failed")
		r.outcomes.WithLabelValues(job.Queue, job.Kind, "retried")
		err := next(ctx, job)
		r.run.WithLabelValues(job.Queue, job.Kind).Observe(time.Since(start).Seconds())
		r.outcomes.WithLabelValues(job.Queue, job.Kind, outcome.Name(ctx, job, err)).Inc()
		return err
	}
}

func (r *Runs) collectors() []prometheus.Collector {
	return []prometheus.Collector{r.outcomes, r.rescues, r.wait, r.run}
}

// Describe is part of [prometheus.Collector].
func (r *Runs) Describe(descs chan<- *prometheus.Desc) {
	for _, collector := range r.collectors() {
		collector.Describe(descs)
	}
}

// Collect is part of [prometheus.Collector].
func (r *Runs) Collect(metrics chan<- prometheus.Metric) {
	for _, collector := range r.collectors() {
		collector.Collect(metrics)
	}
}
