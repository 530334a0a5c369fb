package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	riverqueue "github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/quern-queue/quern/worker"
)

// process describes a worker in a process of its own, which is this program again.
type process struct {
	DSN          string
	River, Tuned bool
	Slots        int
	Queues       int
	Jobs         int  // after which it ends; 0 to drain
	Stamped      bool // a job's number is the time of its enqueue
}

// report is what the process says at its end.
type report struct {
	Latencies []float64 // from each stamp to the start of its job, in ms
	PeakKB    int
}

func (p process) run(ctx context.Context) (r report, _ error) {
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	description, _ := json.Marshal(p) // plain fields always encode
	cmd := exec.CommandContext(ctx, self, "-worker", string(description))
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return r, fmt.Errorf("a worker process: %w", err)
	}
	return r, json.Unmarshal(output, &r)
}

// beWorker is the other side of run.
func beWorker(ctx context.Context, description string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	var p process
	if err := json.Unmarshal([]byte(description), &p); err != nil {
		return err
	}
	var r report
	var mu sync.Mutex
	handle := func(job params) error {
		if p.Stamped {
			mu.Lock()
			defer mu.Unlock()
			r.Latencies = append(r.Latencies, time.Since(time.Unix(0, int64(job.N))).Seconds()*1000)
		}
		return nil
	}
	work := p.workQuern
	if p.River {
		work = p.workRiver
	}
	if err := work(ctx, handle); err != nil {
		return err
	}
	// The peak in rusage would include the parent's, from before the exec.
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(peak, &r.PeakKB); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}

func (p process) workQuern(ctx context.Context, handle func(params) error) error {
	load := workload{queues: p.Queues, handle: func(job *worker.Job[params]) error { return handle(job.Params) }}
	w, err := load.worker(worker.Config{DSN: p.DSN, Concurrency: p.Slots, MaxJobs: p.Jobs, Drain: p.Jobs == 0})
	if err != nil {
		return err
	}
	return w.Run(ctx)
}

func (p process) workRiver(ctx context.Context, handle func(params) error) error {
	pool, err := pgxpool.New(ctx, p.DSN)
	if err != nil {
		return err
	}
	defer pool.Close()
	config := riverConfig(p.Slots, handle)
	if p.Tuned {
		tuned(config)
	}
	client, err := riverqueue.NewClient(riverpgxv5.New(pool), config)
	if err != nil {
		return err
	}
	_, err = riverWork(ctx, client, p.Jobs, ctx.Err)
	return err
}
