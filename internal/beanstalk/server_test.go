package beanstalk_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/beanstalk"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/worker"
)

// onBoth runs a test against beanstalkd too, which shows that what it expects is right.
func onBoth(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	t.Run("beanstalkd", func(t *testing.T) { t.Parallel(); test(t, original(t)) })
	t.Run("quern", func(t *testing.T) { t.Parallel(); test(t, serve(t, testdb.New(t), beanstalk.Config{})) })
}

// Not on both, because beanstalkd 1.12 sometimes lets a job that was touched outlive its time to run.
func TestATimeToRunEndsAfterAWarningAndADeleteStillSucceeds(t *testing.T) {
	t.Parallel()
	s := serve(t, testdb.New(t), beanstalk.Config{})
	a, b := s.dial(), s.dial()
	start := time.Now()
	a.talk(put(0, 0, 2, "x"), "INSERTED 1", "reserve", "RESERVED 1 x")
	a.awaitStat("ready", "stats-job 1", "state")
	require.Greater(t, time.Since(start), 2*time.Second)
	b.talk("reserve", "RESERVED 1 x", "touch 1", "TOUCHED")
	a.awaitStat("ready 2 2", "stats-job 1", "state", "reserves", "timeouts")
	b.talk("release 1 0 0", "NOT_FOUND", "delete 1", "DELETED")
	require.Equal(t, "2", a.stat("stats", "job-timeouts"))

	start = time.Now()
	a.talk(put(0, 0, 3, "y"), "INSERTED 2", "reserve", "RESERVED 2 y", "reserve", "DEADLINE_SOON")
	require.Greater(t, time.Since(start), 2*time.Second)
}

func TestTheWarningIsForWhicheverReservationEndsFirst(t *testing.T) {
	onBoth(t, func(_ *testing.T, s *site) {
		const look = "reserve-with-timeout 0"
		s.dial().talk(put(0, 0, 99, "x"), "INSERTED 1", look, "RESERVED 1 x", look, "TIMED_OUT",
			put(0, 0, 2, "y"), "INSERTED 2", look, "RESERVED 2 y", "reserve", "DEADLINE_SOON",
			"delete 2", "DELETED", look, "TIMED_OUT")
	})
}

func TestADelayAndAPauseEndByThemselves(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		c, start := s.dial(), time.Now()
		c.talk(put(0, 1, 99, "x"), "INSERTED 1", "reserve-with-timeout 60", "RESERVED 1 x", "release 1 0 1", "RELEASED")
		c.awaitStat("ready", "stats-job 1", "state")
		c.talk("pause-tube default 1", "PAUSED", "reserve", "RESERVED 1 x", "reserve-with-timeout 1", "TIMED_OUT")
		require.Greater(t, time.Since(start), 4*time.Second)
	})
}

func TestWaitersAreServedInOrderOfArrivalAndPipelinedCommandsAfterTheirReserve(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		producer, waiters := s.dial(), []*client{s.dial(), s.dial(), s.dial()}
		for i, w := range waiters {
			w.send([]string{"watch other", "watch other", "watch unused"}[i] + "\r\nreserve\r\nlist-tube-used")
			require.Equal(t, "WATCHING 2", w.read())
			producer.awaitStat(fmt.Sprint(i+1), "stats", "current-waiting")
		}
		producer.talk("use other", "USING other", put(0, 0, 99, "a"), "INSERTED 1", put(0, 0, 99, "b"), "INSERTED 2", "peek-ready", "NOT_FOUND")
		require.NoError(t, waiters[2].Conn.(interface{ CloseWrite() error }).CloseWrite())
		for i, want := range []string{"RESERVED 1 a", "RESERVED 2 b", "TIMED_OUT"} {
			require.Equal(t, want+" USING default", waiters[i].read()+" "+waiters[i].read())
		}
		require.NoError(t, waiters[0].Close())
		producer.talk("watch other", "WATCHING 2", "reserve", "RESERVED 1 a")
		producer.send("put 0 0 1 1\r\naxxlist-tube-used")
		require.Equal(t, "EXPECTED_CRLF USING other", producer.read()+" "+producer.read())
	})
}

func TestPheanstalkAndBeaneaterWork(t *testing.T) {
	for _, script := range [][]string{{"php", "testdata/pheanstalk.php"}, {"ruby", "testdata/beaneater.rb"}} {
		t.Run(script[0], func(t *testing.T) {
			t.Parallel()
			db := testdb.New(t)
			_, port, _ := net.SplitHostPort(serve(t, db, beanstalk.Config{}).address.String())
			output, err := exec.CommandContext(t.Context(), script[0], script[1], port).CombinedOutput()
			require.NoError(t, err, "%s", output)
			require.Equal(t, "urgent later normal | buried 7 | delayed ready | paused resumed | 10 sold\n", string(output))
			require.Equal(t, "mail completed 3\nsale pending 10", db.Text("SELECT queue, status, COUNT(*) FROM task_queue GROUP BY queue, status ORDER BY queue"))
		})
	}
}

func TestItIsOneQueueFromEverySide(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	c := serve(t, db, beanstalk.Config{}).dial()
	c.talk("use mail", "USING mail", "watch mail", "WATCHING 2", put(5, 0, 60, `{"to":"é"}`), "INSERTED 1", put(5, 0, 60, "\xff"), "INSERTED 2")
	require.Equal(t, "mail 60 {\"to\":\"é\"} 0\nmail 60 /w== 1", db.Text("SELECT kind, timeout_seconds, params, params_base64 FROM task_queue ORDER BY id"))
	w, err := worker.New(worker.Config{DSN: db.DSN, Drain: true, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	worker.Handle(w, quern.Define[map[string]string]("mail", quern.Queue("mail")), func(context.Context, *worker.Job[map[string]string]) error { return nil })
	require.NoError(t, w.Run(t.Context()))
	c.talk("peek 1", "NOT_FOUND", "peek-buried", "FOUND 2 \xff", "kick 9", "KICKED 1", "reserve", "RESERVED 2 \xff", "release 2 9 0", "RELEASED", "delete 2", "DELETED")
	require.Equal(t, "completed 1\ncancelled 0", db.Text("SELECT status, attempts FROM task_queue ORDER BY id"))

	db.Do("INSERT INTO task_queue (queue, kind, params, order_key) VALUES ('mail', 'any', 'first', 'k'), ('mail', 'any', 'second', 'k'), ('邮件', 'x', '', NULL)")
	c.talk("reserve", "RESERVED 3 first", "reserve-with-timeout 0", "TIMED_OUT", "peek-delayed", "FOUND 4 second",
		"reserve-job 4", "NOT_FOUND", "kick 9", "KICKED 0", "peek 5", "NOT_FOUND", "list-tubes", "OK ---\n- default\n- mail\n",
		"delete 3", "DELETED", "reserve", "RESERVED 4 second")
	require.Equal(t, "1800", c.stat("stats-job 4", "ttr"))
	db.Await(`["default","mail"] []`, "SELECT queues, kinds FROM task_workers")

	a := admin.New(db.DB.DB)
	_, err = a.Cancel(t.Context(), admin.Selection{IDs: []int64{4}})
	require.NoError(t, err)
	c.talk("bury 4 0", "NOT_FOUND")
	_, err = a.SetQueue(t.Context(), "mail", admin.QueueChange{Concurrency: new(1)})
	require.NoError(t, err)
	c.talk("pause-tube mail 0", "PAUSED", put(0, 0, 60, "a"), "INSERTED 6", put(0, 0, 60, "b"), "INSERTED 7", "use default", "USING default", put(9, 0, 60, "c"), "INSERTED 8",
		"reserve", "RESERVED 6 a", "reserve-with-timeout 0", "RESERVED 8 c", "reserve-with-timeout 0", "TIMED_OUT")
}

func TestAReadyJobIsFoundBehindRowsThatWereMadeLaterByHand(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(51, "status, delay_seconds, params", "'pending', IF(n <= 50, 900, 0), n")
	serve(t, db, beanstalk.Config{}).dial().talk("reserve-with-timeout 0", "RESERVED 51 51")
}

func TestTwoServersShareTheJobsAndOneThatStopsHandsItsBack(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	first := serve(t, db, beanstalk.Config{})
	a, b := first.dial(), serve(t, db, beanstalk.Config{}).dial()
	a.send("reserve")
	b.talk(put(0, 0, 500, "x"), "INSERTED 1")
	require.Equal(t, "RESERVED 1 x", a.read())
	b.talk("delete 1", "NOT_FOUND")
	require.Regexp(t, `^reserved 4\d\d$`, b.stat("stats-job 1", "state", "time-left"))

	first.Drain()
	a.talk(put(0, 0, 1, "y"), "DRAINING")
	a.send("reserve")
	first.dial().awaitStat("1", "stats", "current-waiting")
	first.stop()
	require.Equal(t, "EOF", a.read())
	b.talk("reserve-with-timeout 0", "RESERVED 1 x")
}

func TestTwoThousandWaitersShareOneSmallPoolAndEachGetsOneJob(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	s := serve(t, db, beanstalk.Config{})
	var waiters []*client
	for i := range 2000 {
		waiters = append(waiters, s.dial())
		waiters[i].send(fmt.Sprintf("watch t%d\r\nreserve", i%10))
	}
	s.dial().awaitStat("2000", "stats", "current-waiting")
	require.LessOrEqual(t, db.Int("SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE()"), 20)
	db.Fill(2000, "queue, params", "CONCAT('t', n % 10), n % 10")
	for i, w := range waiters {
		require.Regexp(t, fmt.Sprintf(`^WATCHING 2 RESERVED \d+ %d$`, i%10), w.read()+" "+w.read())
	}
	require.Equal(t, "processing 2000 1", db.Text("SELECT status, COUNT(*), MAX(claims) FROM task_queue GROUP BY status"))
}

func TestHTTPAndWhatIsBeyondTheBoundsIsRefused(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	s := serve(t, db, beanstalk.Config{MaxJobSize: 10, MaxConnections: 1})
	for _, start := range []string{"POST / HTTP/1.1", "POST /" + strings.Repeat("a", 9000) + " HTTP/1.1", "hOsT: a"} {
		testdb.Eventually(t, "a free place", func() bool {
			c := s.dial()
			defer c.Close()
			if c.ask("list-tube-used") == "EOF" {
				return false
			}
			c.talk(start+"\r\n\r\n"+put(0, 0, 1, "x"), "EOF")
			return true
		})
	}
	var c *client
	testdb.Eventually(t, "a free place", func() bool { c = s.dial(); return c.ask("list-tube-used") != "EOF" })
	require.Equal(t, "EOF", s.dial().read())
	for i := 2; i <= 1000; i++ {
		c.talk(fmt.Sprint("watch t", i), fmt.Sprint("WATCHING ", i))
	}
	c.talk("watch more", "OUT_OF_MEMORY", put(0, 0, 1, "12345678901"), "JOB_TOO_BIG", "reserve-with-timeout 0", "TIMED_OUT")
	db.AwaitStatuses("")
}

func TestClientsThatDoNotReadHoldABoundedAmount(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(24, "params", "REPEAT('x', 8 << 20)") // more than a socket buffers
	s := serve(t, db, beanstalk.Config{})
	var deaf []*client
	for i := range 24 {
		deaf = append(deaf, s.dial())
		deaf[i].send("reserve")
	}
	c := s.dial()
	c.awaitStat("16 8", "stats", "current-waiting", "current-jobs-reserved")
	c.talk("use small", "USING small", "watch small", "WATCHING 2", "ignore default", "WATCHING 1", "peek 24", "OUT_OF_MEMORY")
	db.Do("UPDATE task_queue SET status = 'buried' WHERE id = 24")
	c.talk("reserve-job 24", "OUT_OF_MEMORY")
	require.Equal(t, "buried", c.stat("stats-job 24", "state"))
	require.Regexp(t, `^INSERTED \d+ RESERVED \d+ x$`, c.ask(put(0, 0, 9, "x"))+" "+c.ask("reserve"))
	for _, other := range deaf {
		require.NoError(t, other.Close())
	}
	testdb.Eventually(t, "room", func() bool { return strings.HasPrefix(c.ask("peek 24"), "FOUND") })
}

func TestAnOutageGivesErrorsAndThenTheServerRecovers(t *testing.T) {
	t.Parallel()
	db := testdb.Private(t)
	s := serve(t, db, beanstalk.Config{})
	c, waiter := s.dial(), s.dial()
	c.talk(put(0, 0, 500, "a"), "INSERTED 1", "reserve", "RESERVED 1 a")
	waiter.send("reserve")
	db.Server.Kill()
	c.talk(put(0, 0, 500, "lost"), "INTERNAL_ERROR", "reserve-with-timeout 0", "INTERNAL_ERROR", "peek 1", "INTERNAL_ERROR", "use default", "USING default")

	require.NoError(t, db.Server.Restart(t.Context()))
	testdb.Eventually(t, "a put", func() bool { return c.ask(put(0, 0, 500, "b")) != "INTERNAL_ERROR" })
	require.Regexp(t, `^RESERVED \d+ [ab]$`, waiter.read())
	require.Equal(t, "a\nb", db.Text("SELECT params FROM task_queue ORDER BY id"))
}
