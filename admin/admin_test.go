package admin_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// open returns an Admin on the least convenient of pools.
func open(db *testdb.DB) *admin.Admin {
	pool := db.Open("charset=latin1&autocommit=0&clientFoundRows=true&sql_mode='ANSI,NO_BACKSLASH_ESCAPES,ONLY_FULL_GROUP_BY'")
	pool.SetMaxOpenConns(1)
	return admin.New(pool.DB)
}

func addWorker(db *testdb.DB, id int, queues, kinds string, silentFor int) {
	db.Do(`INSERT INTO task_workers (id, host, pid, version, queues, kinds, slots, lease_ms, started_at, heartbeat_at)
		VALUES (?, 'h', ?, 'v', ?, ?, 1, 600000, UTC_TIMESTAMP(), UTC_TIMESTAMP() - INTERVAL ? SECOND)`, id, id, queues, kinds, silentFor)
}

// listAll pages through a list, and returns its ids.
func listAll(t *testing.T, a *admin.Admin, filter admin.Filter, limit int) (ids []int64) {
	t.Helper()
	for after := ""; ; {
		page, err := a.Jobs(t.Context(), filter, limit, after)
		require.NoError(t, err)
		require.LessOrEqual(t, len(page.Jobs), limit)
		for _, job := range page.Jobs {
			ids = append(ids, job.ID)
		}
		if after = page.Next; after == "" {
			return ids
		}
	}
}

func TestStatsPointOutTheJobsThatNoLiveWorkerWillTake(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	addWorker(db, 1, `["邮件"]`, `["known"]`, 0)
	addWorker(db, 2, `["dead"]`, `["known"]`, 400)
	db.Do(`INSERT INTO task_queue (queue, kind, status, created_at, available_at) VALUES
		('邮件', 'known', 'pending', UTC_TIMESTAMP() - INTERVAL 1 HOUR, UTC_TIMESTAMP() - INTERVAL 1 HOUR),
		('邮件', '未知', 'pending', UTC_TIMESTAMP(), '2001-01-01'), ('dead', 'known', 'delayed', UTC_TIMESTAMP(), '2001-01-01'),
		('paused', 'known', 'pending', UTC_TIMESTAMP(), '2001-01-01'), ('later', 'known', 'delayed', UTC_TIMESTAMP(), '2999-01-01')`)
	db.Do(`INSERT INTO task_history VALUES (60, UTC_TIMESTAMP(), '邮件', 3, 1, 1, 2000000), (60, UTC_TIMESTAMP() - INTERVAL 9 MINUTE, '邮件', 5, 0, 0, 0)`)
	a := open(db)
	_, err := a.PauseQueue(t.Context(), "paused", time.Hour)
	require.NoError(t, err)

	stats, err := a.Stats(t.Context())
	require.NoError(t, err)
	require.ElementsMatch(t, []admin.Unserved{{Queue: "邮件", Kind: "未知", Jobs: 1}, {Queue: "dead", Kind: "known", Jobs: 1, NoWorker: true}}, stats.Unserved)
	mail := stats.Queues[3]
	require.InDelta(t, 3600, mail.WaitSeconds, 120)
	mail.WaitSeconds = 0
	require.Equal(t, admin.QueueStats{Name: "邮件", Pending: 2, Workers: 1, Recent: admin.Tally{Completed: 3, Errors: 1, Failed: 1, MeanSeconds: 0.5}}, mail)

	history, err := a.History(t.Context(), "", time.Hour)
	require.NoError(t, err)
	require.Len(t, history, 60)
	var completed int64
	for _, minute := range history {
		completed += minute.Completed
	}
	require.EqualValues(t, 8, completed)
}

func TestCountsAreExactUnderAHundredThousandRowsAndCappedBeyond(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	a := open(db)
	counts := func(exact ...quern.Status) string {
		stats, err := a.Stats(t.Context(), exact...)
		require.NoError(t, err)
		return fmt.Sprint(stats.Queues[0].Completed, stats.Queues[0].Failed, stats.Queues[0].Capped)
	}
	db.Fill(99_999, "status", "IF(n <= 10000, 'failed', 'completed')")
	require.Equal(t, "89999 10000 []", counts())
	db.Do("INSERT INTO task_queue (status, params) VALUES ('completed', 'needle')")
	require.Equal(t, "10000 10000 [completed]", counts())
	require.Equal(t, "90000 10000 []", counts(quern.Completed))

	db.Do("UPDATE task_queue SET params = 'needle' WHERE id = 7")
	require.Len(t, listAll(t, a, admin.Filter{Params: "NEEDLE"}, 5), 2)
}

func TestEveryFilterPagesThroughExactlyTheJobsThatMatch(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(600, "status, queue, kind, priority, last_error, updated_at",
		"ELT(1 + n % 8, 'pending', 'delayed', 'blocked', 'processing', 'completed', 'cancelled', 'failed', 'buried'), ELT(1 + n % 3, 'a', 'A', '队'), "+
			"CONCAT('k', n % 5), n % 2, IF(n % 7, 'other', '100%_ Échec\\\\'), '2026-01-01' + INTERVAL n DIV 4 MINUTE")
	a, noon := open(db), time.Date(2026, 1, 1, 1, 0, 0, 0, time.UTC)
	for where, filter := range map[string]admin.Filter{
		"TRUE":        {},
		"queue = '队'": {Queue: "队"},
		"kind = 'k1'": {Kind: "k1"},
		"id % 7 = 0":  {Error: `%_ éCHEC\`},
		"FALSE":       {Error: "_%"},
		"status IN ('failed', 'pending') AND kind = 'k2'":          {Statuses: []quern.Status{quern.Failed, quern.Pending, quern.Failed}, Kind: "k2"},
		"updated_at >= '2026-01-01 01:00' AND queue = 'a'":         {Since: noon, Queue: "a"},
		"updated_at < '2026-01-01 01:00' AND status = 'completed'": {Until: noon, Statuses: []quern.Status{quern.Completed}},
	} {
		var want []int64
		require.NoError(t, db.Select(&want, "SELECT id FROM task_queue WHERE "+where+" ORDER BY id DESC"))
		for _, limit := range []int{7, 1000} {
			if got := listAll(t, a, filter, limit); filter.Queue == "" && len(filter.Statuses) < 2 {
				require.Equal(t, want, got, where)
			} else {
				require.ElementsMatch(t, want, got, where)
			}
		}
	}
	_, err := a.Jobs(t.Context(), admin.Filter{}, 5, "1.2.3;")
	require.ErrorIs(t, err, admin.ErrRefused)
}

func TestHugeParamsAreCutInAListAndWholeInAJob(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(60, "status, params", "'failed', REPEAT('é', 500000)")
	a := open(db)
	page, err := a.Jobs(t.Context(), admin.Filter{Statuses: []quern.Status{quern.Failed}}, 50, "")
	require.NoError(t, err)
	require.Equal(t, strings.Repeat("é", 400), page.Jobs[0].Params.String())
	job, err := a.Job(t.Context(), 1)
	require.NoError(t, err)
	require.Len(t, job.Params, 1_000_000)
}

func TestEachChangeAppliesToItsStatusesAndRefusesTheOthers(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		change    func(*admin.Admin, context.Context, admin.Selection) (int64, error)
		byID, all string // the statuses afterwards, of jobs that had each in turn, and their attempts
	}{
		"retry":  {(*admin.Admin).Retry, "pen3 pen3 blo3 pro3 com3 pen0 pen0 pen0", "pen3 del3 blo3 pro3 com3 can3 pen0 bur3"},
		"cancel": {(*admin.Admin).Cancel, "can3 can3 can3 can3 com3 can3 can3 can3", "can3 can3 can3 can3 com3 can3 fai3 bur3"},
		"bury":   {(*admin.Admin).Bury, "bur3 bur3 bur3 pro3 com3 can3 bur3 bur3", "bur3 bur3 bur3 pro3 com3 can3 fai3 bur3"},
		"delete": {(*admin.Admin).Delete, "pro3", "pro3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := testdb.New(t)
			a := open(db)
			db.Fill(16, "queue, status, attempts", "IF(n > 8, 'all', 'ids'), 1 + (n - 1) % 8, 3")
			const states = "SELECT GROUP_CONCAT(LEFT(status, 3), attempts ORDER BY id SEPARATOR ' ') FROM task_queue WHERE queue = ?"
			before := db.Text(states, "ids")
			_, err := test.change(a, t.Context(), admin.Selection{IDs: []int64{2, 99}})
			require.ErrorIs(t, err, admin.ErrNotFound)
			dry, err := test.change(a, t.Context(), admin.Selection{All: &admin.Filter{Queue: "all"}, DryRun: true})
			require.NoError(t, err)
			require.Equal(t, before+before, db.Text(states, "ids")+db.Text(states, "all"))

			for id := range int64(8) {
				if _, err := test.change(a, t.Context(), admin.Selection{IDs: []int64{id + 1}}); err != nil {
					require.ErrorIs(t, err, admin.ErrRefused)
				}
			}
			count, err := test.change(a, t.Context(), admin.Selection{All: &admin.Filter{Queue: "all"}})
			require.NoError(t, err)
			require.Equal(t, dry, count)
			require.Equal(t, test.byID, db.Text(states, "ids"))
			require.Equal(t, test.all, db.Text(states, "all"))
		})
	}
}

func TestABulkRetryTakesTheOldestFirstWaitsForALockAndTakesNoJobTwice(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(3500, "status, queue, updated_at", "'failed', n % 3, '2026-01-01' - INTERVAL n SECOND")
	a := open(db)
	count, err := a.Retry(t.Context(), admin.Selection{All: &admin.Filter{}, Limit: 1200})
	require.NoError(t, err)
	require.EqualValues(t, 1200, count)
	require.Equal(t, "1200 2301", db.Text("SELECT COUNT(*), MIN(id) FROM task_queue WHERE status = 'pending'"))

	tx := db.MustBegin()
	defer tx.Rollback()
	tx.MustExec("SELECT id FROM task_queue WHERE id = 2000 FOR UPDATE")
	count, err = a.Retry(t.Context(), admin.Selection{All: &admin.Filter{}, Progress: func(done int64) {
		db.Do("UPDATE task_queue SET status = 'failed', updated_at = UTC_TIMESTAMP(6) WHERE id = 2300")
		if done == 2299 {
			require.NoError(t, tx.Rollback())
		}
	}})
	require.NoError(t, err)
	require.EqualValues(t, 2300, count)
}

func TestABulkCancelFindsAJobThatMovedBehindItsScan(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(2, "status", "IF(n = 1, 'pending', 'processing')")
	_, err := open(db).Cancel(t.Context(), admin.Selection{All: &admin.Filter{}, Progress: func(int64) {
		db.Do("UPDATE task_queue SET status = 'delayed' WHERE status = 'processing'")
	}})
	require.NoError(t, err)
	db.AwaitStatuses("cancelled 2")
}

func TestTheDoctorFindsNothingOnASoundServerAndEachFaultOnceItIsThere(t *testing.T) {
	t.Parallel()
	db := testdb.Private(t, "--default-time-zone=+08:00", "--log-bin=binlog", "--server-id=1", "--sync-binlog=1")
	problems := func(dsn string) (text string) {
		for _, f := range admin.New(db.OpenDSN(dsn).DB).Doctor(t.Context()) {
			if f.Level == admin.Problem {
				text += fmt.Sprintf("%s: %s -> %s\n", f.Check, f.Message, f.Cure)
			}
		}
		return text
	}
	db.Do("INSERT INTO task_queue (delay_seconds) VALUES (8 * 3600)")
	require.Empty(t, problems(db.DSN))
	require.Empty(t, problems(db.User("SELECT, INSERT, UPDATE, DELETE")))
	require.Regexp(t, `^privileges: .*lacks DELETE on task_queue, .* -> GRANT.*\n$`, problems(db.User("SELECT, INSERT, UPDATE")))
	require.Regexp(t, `^server: .*check the user and password.*\n$`, problems(strings.Replace(db.User("ALL"), "p@ss", "wrong", 1)))

	for _, fault := range [][2]string{
		{"SET GLOBAL innodb_flush_log_at_trx_commit = 2", "durability: innodb_flush_log_at_trx_commit is 2"},
		{"SET GLOBAL sync_binlog = 0", "durability: sync_binlog is 0"},
		{"INSERT INTO task_queue (available_at) VALUES (NOW())", "due times: 1 of the newest jobs, such as job 2, have times that look like the server's zone (UTC+8)"},
		{"INSERT INTO task_queue (status) VALUES ('processing')", "no worker is live to move them on"},
		{"INSERT INTO task_queue (queue) VALUES ('lonely')", `wait in queue "lonely", which no live worker serves`},
		{"INSERT INTO task_schedules (name, cron, timezone, next_at) VALUES ('s', '@daily', 'UTC', '2020-01-01')", `schedule "s" was due`},
		{"SET GLOBAL read_only = ON", "settings: the server is read-only"},
		{"DROP TABLE task_keys", `schema: schema is not ready: it is at version 9`},
		{"SET GLOBAL binlog_format = 'STATEMENT'", "server: the server has binlog_format=STATEMENT"},
	} {
		require.NotContains(t, problems(db.DSN), fault[1])
		db.Do(fault[0])
		require.Contains(t, problems(db.DSN), fault[1])
	}
}
