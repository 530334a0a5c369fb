package handlers_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/handlers"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/worker"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var (
	plain      = quern.Define[quern.Raw]("default")
	tenMinutes = worker.Backoff(10 * time.Minute)
)

// drain enqueues a job for each of params, and works them off with the handler that register adds.
func drain(t *testing.T, db *testdb.DB, register func(*worker.Worker) error, params ...string) {
	t.Helper()
	for _, p := range params {
		db.Do("INSERT INTO task_queue (params) VALUES (?)", p)
	}
	w, err := worker.New(worker.Config{DSN: db.DSN, Drain: true, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	require.NoError(t, register(w))
	require.NoError(t, w.Run(t.Context()))
}

// outcomes gives each job's status, attempts, minutes until it is due, and error.
func outcomes(db *testdb.DB) []string {
	return strings.Split(db.Text(`
		SELECT status, attempts, GREATEST(ROUND(TIMESTAMPDIFF(SECOND, updated_at, available_at) / 60), 0), REPLACE(last_error, '\n', '|')
		FROM task_queue ORDER BY id`), "\n")
}

func sql(statements ...string) func(*worker.Worker) error {
	return func(w *worker.Worker) error { return handlers.SQL(w, plain, statements, tenMinutes) }
}

func TestSQLBindsValuesExactlyAndAsText(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do("CREATE TABLE t (id BIGINT UNSIGNED, amount DECIMAL(30, 10), note TEXT, flag BOOLEAN, doc TEXT) CHARSET utf8mb4")
	db.Do("INSERT INTO t (id, amount) VALUES (18446744073709551614, 0), (18446744073709551615, 0.1), (1, 0), (2, 0)")
	drain(t, db, sql(`
		-- a :comment; with 'quotes
		UPDATE t SET amount = amount-:amount, note = CONCAT(:note, ' at 12:00; :x ?'), flag = :flag, doc = :doc /* :y */ WHERE id = :id;
		DELETE FROM t WHERE id IN (:ids) AND id NOT IN ( :none );`, `SET @n := :名`),
		`{"id": 18446744073709551615, "amount": -12345678901234567890.1234567891, "note": "'); DROP TABLE t; -- 😀 ?", "flag": true,
		  "doc": {"a": [1]}, "ids": [1, "2"], "none": [], "名": null}`)
	require.Equal(t, []string{"completed 1 0 NULL"}, outcomes(db))
	require.Equal(t, "18446744073709551614 0.0000000000 NULL NULL NULL\n"+
		`18446744073709551615 12345678901234567890.2234567891 '); DROP TABLE t; -- 😀 ? at 12:00; :x ? 1 {"a": [1]}`, db.Text("SELECT * FROM t ORDER BY id"))
}

func TestSQLCommitsAllOfAJobsStatementsOrNone(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do("CREATE TABLE t (n INT NOT NULL)")
	drain(t, db, sql("INSERT INTO t VALUES (:a)", "INSERT INTO t VALUES (:b)"), `{"a":1,"b":2}`, `{"a":3,"b":null}`, `{"a":4,"B":5}`, `[6]`)
	require.Equal(t, "1\n2", db.Text("SELECT n FROM t ORDER BY n"))
	got := outcomes(db)
	require.Regexp(t, "^delayed 1 10 statement 2: .*cannot be null", got[1])
	require.Equal(t, "failed 1 0 the SQL uses :b, which has no value (there are: B, a)", got[2])
	require.Equal(t, "failed 1 0 params must be a JSON object", got[3])

	drain(t, db, sql("DELETE FROM t WHERE n IN (:a)"), `{"a": {"0": 1, "2": 2}}`) // as PHP encodes a filtered array
	require.Equal(t, "failed 1 0 :a is the list of an IN, but its value is an object: make it an array", outcomes(db)[4])
}

func TestSQLThatWouldEndTheTransactionFailsItsJob(t *testing.T) {
	t.Parallel()
	for statement, want := range map[string]string{
		"/* hi */ truncate t": "0 TRUNCATE T would end the transaction", "CALL commits()": "1 the handler ended its transaction",
	} {
		db := testdb.New(t)
		db.Do("CREATE TABLE t (n INT)")
		db.Do("CREATE PROCEDURE commits() COMMIT")
		drain(t, db, sql("INSERT INTO t VALUES (1)", statement), "")
		require.Contains(t, db.Text("SELECT (SELECT COUNT(*) FROM t), last_error FROM task_queue WHERE status = 'failed'"), want)
	}
}

func TestBadHandlersAreRefusedWhenTheyAreMade(t *testing.T) {
	t.Parallel()
	w, err := worker.New(worker.Config{DSN: "/db"})
	require.NoError(t, err)
	defer w.DB().Close()
	for want, err := range map[string]error{
		"is empty":           handlers.SQL(w, plain, []string{"-- nothing\n;"}),
		"never closed":       handlers.SQL(w, plain, []string{"SELECT 'a"}),
		"write :name":        handlers.SQL(w, plain, []string{"SELECT ?"}),
		"cannot be run":      handlers.Exec(w, plain, handlers.Command{Args: []string{"no-such-program"}}),
		"working directory":  handlers.Exec(w, plain, handlers.Command{Args: []string{"cat"}, Dir: "/no/such/directory"}),
		"URL is malformed":   handlers.HTTP(w, plain, handlers.Endpoint{URL: "app.example.com/?token=hunter2"}),
		"such as a line bre": handlers.HTTP(w, plain, handlers.Endpoint{URL: "http://127.0.0.1/", Headers: map[string]string{"A": "hunter2\r\nB: c"}}),
	} {
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func shell(dir, script string) func(*worker.Worker) error {
	return func(w *worker.Worker) error {
		return handlers.Exec(w, plain, handlers.Command{Args: []string{"sh", "-c", script}, Dir: dir, ReleaseDelay: time.Hour}, tenMinutes)
	}
}

func TestAProgramsExitStatusDecides(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	drain(t, db, shell("", `status=$(cat); echo out; echo err >&2; [ $status = 9 ] && kill -9 $$; exit $status`), "0", "65", "75", "1", "9")
	require.Equal(t, []string{
		"completed 1 0 NULL", "failed 1 0 exit status 65: out|err", "delayed 0 60 NULL",
		"delayed 1 10 exit status 1: out|err", "delayed 1 10 signal: killed: out|err",
	}, outcomes(db))
}

func TestAProgramMayIgnoreItsInputAndPrintWithoutEnd(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	drain(t, db, shell("", `head -c 20000000 /dev/zero | tr '\0' x; echo end; exit 1`), strings.Repeat("p", 1<<20))
	require.Equal(t, []string{"delayed 1 10 exit status 1: " + strings.Repeat("x", 4092) + "end"}, outcomes(db))
}

func TestNothingOfAProgramOutlivesItsJob(t *testing.T) {
	t.Parallel()
	db, dir := testdb.New(t), t.TempDir()
	db.Do("INSERT INTO task_queue (params, timeout_seconds) VALUES ('wait', 2), ('exit', 0)")
	drain(t, db, shell(dir, `trap '' TERM; sleep 300 & echo $! > $QUERN_JOB_ID; echo started; $(cat)`))
	require.Equal(t, []string{"delayed 1 10 timed out after 2s: started", "completed 1 0 NULL"}, outcomes(db))
	for _, name := range []string{"1", "2"} {
		pid, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		testdb.AwaitExit(t, strings.TrimSpace(string(pid)))
	}
}

func TestAResponsesStatusDecides(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		text, retryAfter, _ := strings.Cut(string(body), " ")
		status, _ := strconv.Atoi(text)
		if status == 0 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Retry-After", retryAfter)
		if status == http.StatusFound {
			w.Header().Set("Location", "/elsewhere?token=hunter2")
		}
		w.WriteHeader(status)
		fmt.Fprint(w, "why")
	}))
	defer server.Close()
	inTwoHours := time.Now().Add(2*time.Hour + 15*time.Second).UTC().Format(http.TimeFormat)
	drain(t, db, func(w *worker.Worker) error {
		return handlers.HTTP(w, plain, handlers.Endpoint{URL: server.URL + "/?token=hunter2"}, tenMinutes)
	}, "201", "400", "410", "422", "404", "302", "429 300", "503 "+inTwoHours, "503 4000000000", "500 soon", "hang-up")

	got := outcomes(db)
	require.Equal(t, []string{
		"completed 1 0 NULL", "failed 1 0 HTTP 400 Bad Request: why", "failed 1 0 HTTP 410 Gone: why",
		"failed 1 0 HTTP 422 Unprocessable Entity: why", "delayed 1 10 HTTP 404 Not Found: why", "delayed 1 10 HTTP 302 Found, to /elsewhere, which is not followed: why",
		"delayed 1 5 HTTP 429 Too Many Requests: why", "delayed 1 120 HTTP 503 Service Unavailable: why",
		"delayed 1 1440 HTTP 503 Service Unavailable: why", "delayed 1 10 HTTP 500 Internal Server Error: why",
	}, got[:10])
	require.Regexp(t, `^delayed 1 10 POST to 127\.0\.0\.1:\d+: `, got[10])
	require.NotContains(t, got[10], "hunter2")
}

func TestARequestIsSignedAndKeepsItsKeyAcrossAttempts(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	requests := make(chan http.Header, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- r.Header
		if r.Header.Get("Quern-Job-Attempt") == "1" {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer server.Close()
	kind := quern.Define[quern.Raw]("邮\r\nX: y")
	db.Do(`INSERT INTO task_queue (kind, params) VALUES (?, '{"a": 1}')`, kind.Name())
	drain(t, db, func(w *worker.Worker) error {
		return handlers.HTTP(w, kind, handlers.Endpoint{URL: server.URL, Secret: "key", Headers: map[string]string{"authorization": "Bearer t"}}, worker.Backoff(0))
	})
	for range 2 {
		header := testdb.Receive(t, requests)
		require.Equal(t, "quern-1", header.Get("Idempotency-Key"))
		require.Equal(t, "Bearer t", header.Get("Authorization"))
		require.Equal(t, "application/json", header.Get("Content-Type"))
		require.Equal(t, "%E9%82%AE%0D%0AX:%20y", header.Get("Quern-Job-Kind"))
		stamp, signature, _ := strings.Cut(strings.TrimPrefix(header.Get("Quern-Signature"), "t="), ",v1=")
		mac := hmac.New(sha256.New, []byte("key"))
		mac.Write([]byte(stamp + `.1.{"a": 1}`))
		require.Equal(t, fmt.Sprintf("%x", mac.Sum(nil)), signature)
	}
}

func TestAProgramThatMakesItselfAGroupLeaderTakesItsChildrenAlong(t *testing.T) {
	t.Parallel()
	db, dir := testdb.New(t), t.TempDir()
	db.Do("INSERT INTO task_queue (timeout_seconds) VALUES (2)")
	drain(t, db, shell(dir, `exec perl -e 'setpgrp; exec @ARGV' sh -c 'sleep 300 & echo $! > pid; wait'`)) // as timeout(1) does
	pid, err := os.ReadFile(filepath.Join(dir, "pid"))
	require.NoError(t, err)
	testdb.AwaitExit(t, strings.TrimSpace(string(pid)))
}
