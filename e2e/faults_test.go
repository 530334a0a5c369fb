package e2e_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/internal/testdb"
)

// These tests are about workers that die, freeze or differ.

func TestAJobThatRunsForFiveLeasesRunsOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.New(t))
	s.fill(2, "IF(n = 1, 'plain', 'tx')", "'sleep_ms', 20000")
	for _, w := range []*process{s.worker(shortLease, "--drain"), s.worker(shortLease, "--drain")} {
		w.succeeds()
	}
	s.requireEachRanOnce(2)
	s.AwaitStatuses("completed 2")
}

func TestAKilledWorkersJobRunsAgainWithin30Seconds(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.New(t))
	s.Do(`INSERT INTO task_queue (kind, timeout_seconds, max_attempts, params) VALUES ('plain', 3600, 1, '{"token": 1, "wait_for": "open"}')`)
	victim := s.worker()
	s.awaitRuns(1, 1)
	victim.kill()
	killed := time.Now()
	s.worker()
	s.awaitRuns(1, 2)
	t.Logf("it ran again after %.1f s", time.Since(killed).Seconds())
	require.Less(t, time.Since(killed), 30*time.Second)
	s.open()
	s.Await("completed 1 1", "SELECT status, attempts, rescues FROM task_queue")
}

func TestTheLateResultsOfAFrozenWorkerChangeNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.New(t))
	s.fill(2, "IF(n = 1, 'plain', 'tx')", held+", 'deaf', TRUE")
	frozen := s.worker(shortLease)
	s.awaitRuns(1, 1)
	s.awaitRuns(2, 1)
	frozen.send(syscall.SIGSTOP)

	// The second run waits for another file, so the first ends while the second holds the jobs.
	s.Do(`UPDATE task_queue SET params = JSON_SET(params, '$.wait_for', 'second')`)
	s.worker()
	s.awaitRuns(1, 2)
	s.awaitRuns(2, 2)
	s.open()
	frozen.send(syscall.SIGCONT)
	frozen.send(syscall.SIGTERM)
	frozen.succeeds()
	require.Equal(t, "processing 0 2", s.Text("SELECT DISTINCT status, attempts, claims FROM task_queue"))
	require.Zero(t, s.Int("SELECT COUNT(*) FROM effects"))

	s.write("second", "")
	s.Await("completed 1", "SELECT DISTINCT status, attempts FROM task_queue")
	require.Equal(t, "2", s.Text("SELECT token FROM effects"))
}

func TestAFrozenWorkersTransactionsDoNotKeepTheirLocks(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.New(t))
	s.dsn = s.User("SELECT, INSERT, UPDATE, DELETE")
	s.Do("ALTER TABLE effects ADD UNIQUE (token)") // so that a second run needs the first one's lock
	s.fill(10, "'tx'", held)
	s.Do("UPDATE task_queue SET max_attempts = 1")
	frozen := s.worker(shortLease)
	testdb.Eventually(t, "ten open transactions", func() bool { return len(s.runs()) == 10 })
	frozen.send(syscall.SIGSTOP)
	s.worker(shortLease)
	s.Await("10", "SELECT COUNT(*) FROM task_queue WHERE claims = 2")
	s.open()
	s.AwaitStatuses("completed 10")

	frozen.send(syscall.SIGCONT)
	s.Await("2", "SELECT COUNT(*) FROM task_workers")
	require.Equal(t, 10, s.Int("SELECT COUNT(*) FROM effects"))
}

func TestOneLockedRowHoldsUpNeitherRescueNorResults(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.New(t))
	s.fill(20, "'plain'", held)
	victim := s.worker(shortLease, "--concurrency=20")
	s.AwaitStatuses("processing 20")
	lock := func(id int) func() error {
		tx := s.MustBegin()
		tx.MustExec("SELECT id FROM task_queue WHERE id = ? FOR UPDATE", id)
		return tx.Rollback
	}
	unlockRescue := lock(5)
	victim.kill()
	s.worker(shortLease, "--concurrency=20")
	s.Await("19", "SELECT COUNT(*) FROM task_queue WHERE claims = 2")

	unlockResult := lock(10)
	s.open()
	s.AwaitStatuses("processing 2\ncompleted 18")
	s.Await("1", "SELECT heartbeat_at > ? FROM task_workers", time.Now())
	require.NoError(t, unlockRescue())
	require.NoError(t, unlockResult())
	s.Await("completed 1 2", "SELECT DISTINCT status, attempts, claims FROM task_queue")
}

func TestOnlyTheBinaryThatKnowsAKindTouchesItsJobs(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.New(t))
	s.write("old.yaml", "handlers: {old: {sql: DO 1}}")
	s.fill(200, "IF(n % 2, 'plain', 'old')", "")
	s.start("quern", "work", "--config=old.yaml")
	s.AwaitStatuses("pending 100\ncompleted 100")
	s.worker("--drain").succeeds()
	require.Equal(t, "completed 1 1", s.Text("SELECT DISTINCT status, attempts, claims FROM task_queue"))
}

func TestHandlersThatHoldTheirWholePoolStopNeitherHeartbeatsNorResults(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.New(t))
	s.fill(20, "'tx'", held)
	s.worker(shortLease, "--concurrency=30")
	testdb.Eventually(t, "all 16 connections to be taken", func() bool { return len(s.runs()) == 16 })
	s.Do(`INSERT INTO task_queue (kind, delay_seconds, params) VALUES ('plain', 6, '{"token": 21}')`)
	s.AwaitStatuses("processing 20\ncompleted 1")
	s.open()
	s.AwaitStatuses("completed 21")
	s.requireEachRanOnce(21)
}

func TestAJobThatKillsItsWorkersFailsAndTakesNoOtherWithIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.New(t))
	s.fill(201, "IF(n % 2, 'plain', 'tx')", "'sleep_ms', 20, 'kill', n = 101")
	deaths := 0
	for ; deaths < 20; deaths++ {
		w := s.worker("--lease=3s", "--drain", "--concurrency=50")
		if testdb.Receive(t, w.Exited()); w.Wait() == nil {
			break
		}
	}
	require.Equal(t, 5, deaths)
	s.AwaitStatuses("completed 200\nfailed 1")
	require.Regexp(t, "^101 rescued 5 times: each time its worker died", s.Text("SELECT id, last_error FROM task_queue WHERE status = 'failed'"))
	require.LessOrEqual(t, s.Int("SELECT MAX(rescues) FROM task_queue"), 2)
	require.Equal(t, "100 100", s.Text("SELECT COUNT(*), COUNT(DISTINCT token) FROM effects"))
}

func TestZonesAndAWorkersClockDecideNothing(t *testing.T) {
	var programs []string
	for _, now := range []string{"time.Now().Add(time.Hour)", "time.Now().Add(-time.Hour)"} {
		programs = append(programs, buildChanged(t, strings.NewReplacer("time.Now()", now, "time.Since(", now+".Sub(", "time.Until(", "-"+now+".Sub(").Replace))
	}
	t.Parallel() // only now, since compiling would starve the tests with short leases
	for _, skewed := range programs {
		s := newSite(t, testdb.New(t)) // the server is at -07:00
		s.dsn += "?time_zone='%2B05:45'&loc=Asia%2FTokyo"
		s.env = []string{"TZ=Pacific/Auckland"}
		s.write("config.yaml", "schedules: {s: {cron: '@every 2s', kind: plain, missed: all}}")
		s.fill(2, "'plain'", held)
		s.worker(shortLease, "--concurrency=1", "--no-schedule")
		s.awaitRuns(1, 1)
		s.start(skewed, "work", shortLease)
		s.awaitRuns(2, 1)
		s.run(skewed, "enqueue", "plain", `{"token": 3}`, "--delay=5s")
		s.Client(`SET time_zone = '+08:00'; INSERT INTO task_queue (kind, params, delay_seconds) VALUES ('plain', '{"token": 4}', 5)`)
		s.awaitRuns(3, 1)
		s.awaitRuns(4, 1)
		s.open()
		s.Await("4", "SELECT COUNT(*) FROM task_queue WHERE status = 'completed' AND batch_id IS NULL AND claims = 1")
		require.Equal(t, 2, s.Int("SELECT COUNT(*) FROM task_queue WHERE delay_seconds = 5 AND TIMESTAMPDIFF(SECOND, created_at, updated_at) BETWEEN 5 AND 59"))
		require.Equal(t, 1, s.Int("SELECT MIN(created_at >= scheduled_at AND created_at < scheduled_at + INTERVAL 1 MINUTE) FROM task_batches"))
	}
}
