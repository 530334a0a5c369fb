package migrations_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/worker"
)

// recipes returns the SQL under each heading of docs/sql.md.
func recipes(t *testing.T) map[string]string {
	t.Helper()
	page, err := os.ReadFile("../docs/sql.md")
	require.NoError(t, err)
	byHeading := map[string]string{}
	for section := range strings.SplitSeq(string(page), "\n## ") {
		heading, _, _ := strings.Cut(section, "\n")
		for _, block := range regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(section, -1) {
			byHeading[heading] += block[1]
		}
	}
	return byHeading
}

func scene(t *testing.T) *testdb.DB {
	t.Helper()
	db := testdb.New(t)
	db.Do(`INSERT INTO task_queue (queue, status, delay_seconds, order_key, worker_id) VALUES
		('mail', 'failed', 0, NULL, 0), ('mail', 'processing', 0, NULL, 9), ('mail', 'delayed', 900, NULL, 0), ('mail', 'buried', 0, NULL, 0), ('mail', 'failed', 0, 'k', 0)`)
	db.Do("UPDATE task_queue SET updated_at = '2026-01-01'")
	db.Do(`INSERT INTO task_workers (id, host, pid, version, queues, kinds, slots, lease_ms, started_at, heartbeat_at)
		VALUES (9, 'web1', 77, '', '[]', '[]', 1, 1000, '2020-01-01', '2020-01-01')`)
	db.Do(`INSERT INTO task_schedules (name, cron, timezone) VALUES ('class-end', '@daily', 'UTC')`)
	db.Do(`INSERT INTO task_batches (name, status, completed_earlier) VALUES ('class-end', 'succeeded', 20)`)
	db.Do(`CREATE TABLE old_task_queue (id INT PRIMARY KEY, status TINYINT, params TEXT) SELECT n AS id, n % 2 AS status, n AS params FROM ` + testdb.Numbers(3000))
	return db
}

func TestEveryRecipeDoesWhatItSaysAndHoldsUpNoEnqueue(t *testing.T) {
	t.Parallel()
	const newJobs = "SELECT queue, kind, status FROM task_queue WHERE id > 5 ORDER BY id"
	checks := map[string]struct{ query, want string }{
		"Enqueue": {newJobs, "default send_mail pending\nmail send_mail delayed\ndefault send_mail pending\nmail send_mail delayed"},
		"Inspect": {"", `(?s)^mail\t0\t1\t0\t1\t0\t0\t2\t1\t0\n.*\n4\tmail\tmail\tburied.*\n2\tmail\tmail\t1\t.*web1\t77.*\nclass-end\t@daily.*\n1\tclass-end\tsucceeded\t20\t0\t20\t0\t0\t`},
		"Repair":  {"SELECT id, status, available_at <= UTC_TIMESTAMP(6) FROM task_queue ORDER BY id", "1 pending 1\n2 cancelled 1\n3 delayed 1\n5 blocked 1"},
		"Queues and workers": {
			"SELECT settings.paused + summary.paused, keep_seconds, start_every_us, restart FROM task_queue_settings AS settings, task_queue_summary AS summary, task_workers",
			"2 3600 10000 1",
		},
		"Keys":                            {"SELECT kind, status, COUNT(*) FROM task_queue WHERE id > 5 GROUP BY kind, status ORDER BY kind", "call blocked 2\nsend_mail pending 1\nsync blocked 2"},
		"Moving from a table of your own": {"SELECT COUNT(*), COUNT(DISTINCT params), MAX(params % 2) FROM task_queue WHERE kind = 'clear_hours'", "1500 1500 0"},
	}
	all := recipes(t)
	require.Len(t, all, len(checks)+1, "a recipe has no test")
	for heading, check := range checks {
		t.Run(heading, func(t *testing.T) {
			t.Parallel()
			db := scene(t)
			if printed := db.Client(all[heading] + all[heading]); check.query == "" {
				require.Regexp(t, check.want, printed)
			} else {
				require.Equal(t, check.want, db.Text(check.query))
			}
			if heading == "Keys" {
				id, err := producer.New(db.DB.DB).Enqueue(t.Context(), quern.Define[int]("send_mail").New(0, quern.UniqueKey("order:7")))
				require.NoError(t, err)
				require.Equal(t, `{"order":7}`, db.Text("SELECT params FROM task_queue WHERE id = ?", id))
			}

			// Again, in a session that never commits, with enqueues after each statement.
			db = scene(t)
			session, impatient := db.Open("autocommit=0"), db.Open("innodb_lock_wait_timeout=1")
			session.SetMaxOpenConns(1)
			for statement := range strings.SplitSeq(regexp.MustCompile(`--.*`).ReplaceAllString(all[heading], ""), ";") {
				if statement = strings.TrimSpace(statement); statement != "" {
					session.MustExec(statement)
					_, err := impatient.Exec("INSERT INTO task_queue (queue, delay_seconds) VALUES ('mail', 0), ('mail', 9), ('a', 0), ('z', 9)")
					require.NoError(t, err, statement)
				}
			}
		})
	}
}

func TestTheLeastPrivilegesAreEnough(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	as := func(user string) string {
		db.Do(fmt.Sprintf("CREATE USER IF NOT EXISTS %s@localhost", user))
		config := db.Server.Config(db.Name)
		config.User = user
		return config.FormatDSN()
	}
	producerDSN, workerDSN := as("producer"), as("worker")
	db.Client(db.Client(recipes(t)["Least privileges"]))

	kind := quern.Define[int]("k")
	_, err := producer.New(db.OpenDSN(producerDSN).DB).EnqueueMany(t.Context(), []quern.Task{kind.New(1), kind.New(2)})
	require.NoError(t, err)
	db.OpenDSN(producerDSN).MustExec("INSERT INTO task_queue (kind, order_key) VALUES ('k', 'o')")
	pool := db.OpenDSN(workerDSN).DB
	_, err = producer.New(pool).EnqueueBatch(t.Context(), producer.Batch{Name: "b", OnFinish: new(kind.Raw().New(quern.Raw("0")))},
		producer.Tasks(kind.New(3, quern.UniqueKey("u"), quern.After(1))))
	require.NoError(t, err)

	w, err := worker.New(worker.Config{DSN: workerDSN, Drain: true})
	require.NoError(t, err)
	worker.Handle(w, kind, func(ctx context.Context, job *worker.Job[int]) error { return job.SetResult(ctx, 1) })
	require.NoError(t, w.Run(t.Context()))
	db.AwaitStatuses("completed 5")
	deleted, err := admin.New(pool).Delete(t.Context(), admin.Selection{All: &admin.Filter{}})
	require.NoError(t, err)
	require.EqualValues(t, 5, deleted)
}
