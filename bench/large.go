package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/dashboard"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/internal/trouble"
	"github.com/quern-queue/quern/worker"
)

// operateLargeTables times what operators do on five million finished jobs, a tenth of them failed, and a million
// pending ones, and what that costs a worker.
func operateLargeTables(ctx context.Context, s *servers, wanted *regexp.Regexp) error {
	for _, server := range s.mysql {
		if !wanted.MatchString(server.name) {
			continue
		}
		fmt.Printf("\nsix million rows on %s\n", server.name)
		_, err := server.fresh(ctx, outcome{0, "SELECT COUNT(*) FROM task_queue WHERE status = 'failed'"}, func(db mysqlDatabase) (figures, error) {
			if err := fillLarge(ctx, db); err != nil {
				return nil, err
			}
			if err := timeReads(ctx, db); err != nil {
				return nil, err
			}
			return nil, timeBesideWorker(ctx, db)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func fillLarge(ctx context.Context, db mysqlDatabase) error {
	finished := `INSERT INTO task_queue (queue, kind, status, last_error, updated_at, params)
		SELECT CONCAT('q', n % 5), 'old', IF(n % 50 < 5, 'failed', 'completed'), IF(n % 50 < 5, CONCAT('user ', n, ' is unknown'), NULL),
		       UTC_TIMESTAMP(6) - INTERVAL 1 DAY, REPEAT('x', 90) FROM ` + testdb.Numbers(100_000)
	return db.execAll(ctx, slices.Concat(slices.Repeat([]string{finished}, 50), rowsOf(10, "priority", "1024"), []string{
		`INSERT INTO task_queue (queue, kind, status, last_error, params) SELECT 'q1', 'huge', 'failed', 'huge', REPEAT('x', 1 << 20) FROM ` + testdb.Numbers(60),
	})...)
}

func getPage(handler http.Handler, link string) error {
	w := httptest.NewRecorder()
	if handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://localhost/"+link, nil)); w.Code != http.StatusOK {
		return fmt.Errorf("the page %q: %s", link, w.Body)
	}
	return nil
}

func timeReads(ctx context.Context, db mysqlDatabase) (err error) {
	a := admin.New(db.DB)
	slowest := func(name string, read func() error) {
		var longest time.Duration
		for range *rounds {
			start := time.Now()
			err, longest = errors.Join(err, read()), max(longest, time.Since(start))
		}
		fmt.Printf("  %-44s %5d ms at most\n", name, longest.Milliseconds())
	}
	slowest("stats", func() error { _, err := a.Stats(ctx); return err })
	slowest("stats --exact", func() error { _, err := a.Stats(ctx, quern.Statuses()...); return err })
	slowest("jobs show", func() error { _, err := a.Job(ctx, 7); return err })
	for flags, filter := range map[string]admin.Filter{
		"": {}, "--queue q3": {Queue: "q3"}, "--status failed": {Statuses: []quern.Status{quern.Failed}},
		"--kind none": {Kind: "none"}, "--error none": {Error: "none"}, "--params none": {Params: "none"},
	} {
		slowest("jobs list "+flags, func() error { _, err := a.Jobs(ctx, filter, 50, ""); return err })
	}
	for link := range strings.SplitSeq(",?period=week,jobs,jobs?status=completed,jobs?kind=none,job?id=7,failures,queues,batches,schedules,workers", ",") {
		slowest("dashboard /"+link, func() error {
			handler, _ := dashboard.New(db.DB, dashboard.Config{Guard: dashboard.Anyone}) // a new one has read nothing yet
			return getPage(handler, link)
		})
	}
	return err
}

// timeBesideWorker compares a worker's rate during each disturbance with its rate just before and after. Its jobs
// release themselves, so that there are always enough.
func timeBesideWorker(ctx context.Context, db mysqlDatabase) error {
	w, err := worker.New(worker.Config{DSN: db.dsn, Concurrency: 100, Logger: warnings})
	if err != nil {
		return err
	}
	var runs atomic.Int64
	worker.Handle(w, bench, func(context.Context, *worker.Job[params]) error {
		runs.Add(1)
		return worker.Release(time.Second)
	})
	var working errgroup.Group
	working.Go(func() error { return w.Run(ctx) })

	rateDuring := func(do func() error) float64 {
		before, start := runs.Load(), time.Now()
		err = errors.Join(err, do())
		return float64(runs.Load()-before) / time.Since(start).Seconds()
	}
	quiet := func() error { trouble.Sleep(ctx, 10*time.Second); return ctx.Err() }
	rateDuring(quiet) // until it is steady
	before := rateDuring(quiet)
	disturb := func(name string, do func() error) {
		start := time.Now()
		during := rateDuring(do)
		took, after := time.Since(start), rateDuring(quiet)
		fmt.Printf("  %-30s %4.0f s; the worker made %.0f/s, %.2fx of %.0f before and %.0f after\n", name, took.Seconds(), during, 2*during/(before+after), before, after)
		before = after
	}
	handler, _ := dashboard.New(db.DB, dashboard.Config{Guard: dashboard.Anyone})
	for range *rounds {
		disturb("ten tabs on the overview", func() error {
			_, err := spread(50, 10, func(i int) error {
				trouble.Sleep(ctx, map[bool]time.Duration{true: time.Duration(i) * 300 * time.Millisecond, false: 3 * time.Second}[i < 10])
				return getPage(handler, "")
			})
			return err
		})
	}
	a := admin.New(db.DB)
	disturb("retry 500,000", func() error { _, err := a.Retry(ctx, admin.Selection{All: &admin.Filter{}}); return err })
	disturb("prune, for a minute", func() error {
		const expired = `SELECT COUNT(*) FROM task_queue WHERE status = 'completed'`
		err := db.execAll(ctx, `INSERT INTO task_queue_settings (queue, keep_seconds) SELECT CONCAT('q', n - 1), 0 FROM `+testdb.Numbers(5))
		trouble.Sleep(ctx, time.Minute)
		var left int
		err = errors.Join(err, db.execAll(ctx, `DELETE FROM task_queue_settings`), db.QueryRowContext(ctx, expired).Scan(&left))
		fmt.Printf("  %d of 4500000 were pruned\n", 4_500_000-left)
		return err
	})
	w.Stop()
	return errors.Join(err, working.Wait())
}
