package querntest

import (
	"cmp"
	"database/sql"
	"log/slog"
	"slices"
	"testing"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/dsn"
	"github.com/quern-queue/quern/internal/localdb"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/migrations"
	"github.com/quern-queue/quern/worker"
)

// Database is a migrated database for one test. Its methods fail the test on any error.
type Database struct {
	*sql.DB
	DSN string
	t   testing.TB
}

// New starts a private MySQL or MariaDB, which takes a few seconds, and removes it when the test ends.
// It uses the mysqld or mariadbd that is installed, or the one that QUERN_MYSQLD names.
func New(t testing.TB) *Database {
	t.Helper()
	program, err := localdb.Find()
	must(t, err)
	server, err := localdb.Start(t.Context(), program, "--character-set-server=utf8mb4")
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	name, err := server.CreateDatabase(t.Context(), "test")
	must(t, err)
	return Open(t, name)
}

// Open migrates a database that the test has to itself. It deletes nothing, now or later.
func Open(t testing.TB, name string) *Database {
	t.Helper()
	config, err := dsn.Parse(name)
	must(t, err)
	db, err := dsn.Open(config, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	must(t, migrations.Up(t.Context(), db))
	return &Database{db, name, t}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal("querntest: ", err)
	}
}

// Job is a row of task_queue, with its params decoded.
type Job[T any] struct {
	admin.JobDetail
	Params T
}

// Jobs returns the committed jobs of a kind, in order of id: those of the statuses, or all if none is given.
func Jobs[T any](db *Database, kind quern.Kind[T], statuses ...quern.Status) (jobs []Job[T]) {
	db.t.Helper()
	a, ctx := admin.New(db.DB), db.t.Context()
	for page := (admin.Page{}); ; {
		var err error
		page, err = a.Jobs(ctx, admin.Filter{Kind: kind.Name(), Statuses: statuses}, admin.MaxPage, page.Next)
		must(db.t, err)
		for _, listed := range page.Jobs {
			var job Job[T]
			job.JobDetail, err = a.Job(ctx, listed.ID)
			must(db.t, err)
			job.Params, err = kind.Decode(quern.Raw(job.JobDetail.Params))
			must(db.t, err)
			jobs = append(jobs, job)
		}
		if page.Next == "" {
			slices.SortFunc(jobs, func(a, b Job[T]) int { return cmp.Compare(a.ID, b.ID) })
			return jobs
		}
	}
}

// Enqueued returns the params of a kind's jobs that wait to run, in order of id.
func Enqueued[T any](db *Database, kind quern.Kind[T]) (params []T) {
	db.t.Helper()
	for _, job := range Jobs(db, kind, quern.Pending, quern.Delayed, quern.Blocked) {
		params = append(params, job.Params)
	}
	return params
}

// Drain runs a worker with the handlers that register gives it, one job at a time, until none of their jobs is ready.
// It does not wait for delayed jobs or retries: see [Database.SkipDelays]. The worker logs to the test.
func (db *Database) Drain(register func(*worker.Worker)) {
	db.t.Helper()
	w, err := worker.New(worker.Config{
		DSN: db.DSN, Concurrency: 1, Drain: true, DrainHorizon: -1, Logger: slog.New(slog.NewTextHandler(db.t.Output(), nil)),
	})
	must(db.t, err)
	register(w)
	must(db.t, w.Run(db.t.Context()))
}

// SkipDelays makes every delayed job, and every retry, due now. It returns how many there were.
func (db *Database) SkipDelays() int {
	db.t.Helper()
	n, err := store.New(db.DB).SkipDelays(db.t.Context())
	must(db.t, err)
	return int(n)
}
