package dashboard_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/dashboard"
	"github.com/quern-queue/quern/internal/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func open(t *testing.T, db *testdb.DB, config dashboard.Config) http.Handler {
	t.Helper()
	if config.Logger = slog.New(slog.DiscardHandler); config.Guard == nil {
		config.Guard = dashboard.Anyone
	}
	handler, err := dashboard.New(db.Open("charset=latin1&autocommit=0").DB, config)
	require.NoError(t, err)
	return handler
}

// ask posts a form if there is one. headers are names and values in turn.
func ask(handler http.Handler, target, form string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodGet, target, nil)
	if form != "" {
		r = httptest.NewRequest(http.MethodPost, target, strings.NewReader(form))
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if !r.URL.IsAbs() {
		r.Host = "localhost:8080"
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	return w
}

func TestOnlyThoseWhomTheGuardLetsInAtTheRightHostFromTheSameSiteChangeAnything(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(1, "status", "'failed'")
	_, err := dashboard.New(db.DB.DB, dashboard.Config{})
	require.ErrorContains(t, err, "say who gets in")
	require.Equal(t, http.StatusUnauthorized, ask(open(t, db, dashboard.Config{Guard: dashboard.Password("")}), "/", "", "Authorization", "Bearer ").Code)

	handler := open(t, db, dashboard.Config{Guard: dashboard.Password("pw"), Hosts: []string{"Queue.example"}, Metrics: http.NotFoundHandler()})
	const retry, basic = "do=retry&id=1", "Basic YW55OnB3" // any:pw
	for _, target := range []string{"/", "/metrics", "/app.js"} {
		require.Equal(t, http.StatusUnauthorized, ask(handler, target, "", "Authorization", "Bearer pW").Code)
	}
	require.Equal(t, http.StatusForbidden, ask(handler, "http://other.example/", "", "Authorization", basic).Code)
	require.Equal(t, http.StatusForbidden, ask(handler, "/change-jobs", retry, "Authorization", basic, "Sec-Fetch-Site", "same-site").Code)
	require.Equal(t, http.StatusForbidden, ask(handler, "/change-jobs", retry, "Authorization", basic, "Origin", "http://other.example").Code)
	require.Equal(t, http.StatusMethodNotAllowed, ask(handler, "/change-jobs?"+retry, "", "Authorization", basic).Code)
	require.Equal(t, http.StatusForbidden, ask(open(t, db, dashboard.Config{ReadOnly: true}), "/change-jobs", retry).Code)
	db.AwaitStatuses("failed 1")

	page := ask(handler, "http://[::1]:80/", "", "Authorization", "Bearer pw")
	require.Equal(t, http.StatusOK, page.Code)
	require.Contains(t, page.Header().Get("Content-Security-Policy"), "default-src 'none'")
	done := ask(handler, "http://queue.example:81/change-jobs", retry+"&back="+url.QueryEscape("//other.example/"), "Authorization", basic)
	require.Equal(t, "./?done=retry&n=1", done.Header().Get("Location"))
	db.AwaitStatuses("pending 1")
}

func TestHiddenParamsAndAReadOnlyDashboardShowNeitherDataNorButtons(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do(`INSERT INTO task_queue (params, order_key, meta) VALUES ('secret', 'secret', '{"a":"secret"}'), ('secret', 'secret', NULL)`)
	db.Do(`INSERT INTO task_holders SELECT gate, id FROM task_queue WHERE id = 1`)
	db.Do(`INSERT INTO task_progress (job_id, checkpoint, result) VALUES (1, 'secret', '"secret"')`)
	plain, hiding := open(t, db, dashboard.Config{}), open(t, db.Via(db.User("SELECT")), dashboard.Config{HideParams: true, ReadOnly: true})
	for _, target := range []string{"/jobs", "/job?id=1", "/job?id=2"} {
		require.Regexp(t, `(?s)method="post".*secret`, ask(plain, target, "").Body.String())
		page := ask(hiding, target, "")
		require.Equal(t, http.StatusOK, page.Code)
		require.NotRegexp(t, `secret|method="post"`, page.Body.String())
	}
	require.Equal(t, http.StatusBadRequest, ask(hiding, "/jobs?params=s", "").Code)
}

func TestEveryPageHasAnEmptyStateAndBadRequestsAnErrorWithTheCause(t *testing.T) {
	t.Parallel()
	handler := http.StripPrefix("/q", open(t, testdb.New(t), dashboard.Config{}))
	require.Equal(t, "./q/", ask(handler, "/q", "").Header().Get("Location"))
	for page := range strings.SplitSeq(",jobs,failures,queues,batches,schedules,workers", ",") {
		require.Regexp(t, `<div class="empty"><h2>No `, ask(handler, "/q/"+page, "").Body.String(), page)
	}
	for request, want := range map[[2]string]string{
		{"job?id=9"}:                              "there is no job 9",
		{"job?id=x"}:                              "is not an id",
		{"jobs?status=done"}:                      "is no status",
		{"jobs?queue=%ff"}:                        "is not UTF-8",
		{"?period=year"}:                          "must be hour, day or week",
		{"jobs?status=failed&until=30d"}:          "The filters are",
		{"nowhere"}:                               "no such page",
		{"change-jobs", "do=delete&all=1"}:        "Pick a status",
		{"change-jobs", "do=explode&id=1"}:        "does not say what to do",
		{"change-queue", "do=set&name=a&rate=5"}:  "is not a rate",
		{"change-schedule", "do=run&name=absent"}: "no such schedule",
	} {
		page := ask(handler, "/q/"+request[0], request[1])
		require.Contains(t, page.Body.String(), want)
		require.Equal(t, 4, page.Code/100)
	}
	unmigrated := ask(open(t, testdb.Empty(t), dashboard.Config{}), "/", "")
	require.Equal(t, http.StatusServiceUnavailable, unmigrated.Code)
	require.Contains(t, unmigrated.Body.String(), "quern migrate")
}

func TestAGroupOfFailuresIsRetriedWholeAndAlone(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(4000, "status, kind, last_error", `'failed', 'k', ELT(1 + n % 4, CONCAT('订单 ', 1000 + n, '\tgone\r\nstack ', n), CONCAT('订单 ', 1000 + n, ' gone too'), NULL, '')`)
	handler := open(t, db, dashboard.Config{})
	page := ask(handler, "/failures", "").Body.String()
	require.Equal(t, 3, strings.Count(page, "Retry all of these"))
	for cause, count := range map[string]string{"订单 # gone": "1000", "(no error)": "2000"} {
		require.Contains(t, page, `name="cause" value="`+cause+`"`)
		done := ask(handler, "/change-jobs", "do=retry&all=1&status=failed&kind=k&back=./failures&cause="+url.QueryEscape(cause))
		require.Equal(t, "./failures?done=retry&n="+count, done.Header().Get("Location"))
	}
	require.Equal(t, 1, strings.Count(ask(handler, "/failures", "").Body.String(), "Retry all of these"))
}

func TestABulkChangeSparesWhatThePageDidNotShow(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(2, "status, kind, params", "'failed', ELT(n, '', 'a'), CONCAT(REPEAT('[', 999), REPEAT('1,', 99000), 1, REPEAT(']', 999))")
	handler := open(t, db, dashboard.Config{})
	require.Contains(t, ask(handler, "/job?id=1", "").Body.String(), "[[[[1,1,")
	require.Equal(t, http.StatusBadRequest, ask(handler, "/change-jobs", "do=delete&all=1&status=failed&kind=").Code)

	shown := regexp.MustCompile(`name="shown" value="(\d+)"`).FindStringSubmatch(ask(handler, "/jobs?status=failed", "").Body.String())[1]
	db.Fill(1, "status", "'failed'")
	ask(handler, "/change-jobs", "do=delete&all=1&status=failed&shown="+shown)
	require.Equal(t, "default", db.Text("SELECT kind FROM task_queue"))
}
