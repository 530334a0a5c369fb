package e2e_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/dashboard"
	"github.com/quern-queue/quern/internal/testdb"
)

// browser is a headless Chromium, in Shanghai's zone, on a dashboard that is mounted under a path.
type browser struct {
	t       *testing.T
	ctx     context.Context
	base    string
	dialogs chan string // each is accepted
}

func openBrowser(t *testing.T, db *testdb.DB) *browser {
	t.Helper()
	handler, err := dashboard.New(db.DB.DB, dashboard.Config{Guard: dashboard.Anyone, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle("/admin/queue/", handler)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	ctx, cancel := context.WithTimeout(context.Background(), 2*testdb.Patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.NoSandbox, chromedp.Env("TZ=Asia/Shanghai"), chromedp.WindowSize(1360, 860), chromedp.WSURLReadTimeout(testdb.Patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	b := &browser{t, ctx, server.URL + "/admin/queue/", make(chan string, 100)}
	var listeners sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		listeners.Wait()
	})
	b.do(chromedp.Navigate("about:blank"))
	dialogs, console := chromedp.Events(ctx, page.JavascriptDialogOpening), chromedp.Console(ctx)
	listeners.Go(func() {
		for dialog, err := range dialogs {
			if err == nil {
				b.dialogs <- dialog.Message
				_, _ = chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true}) // or the test hangs
			}
		}
	})
	listeners.Go(func() {
		for message, err := range console { // such as an exception, or a breach of the content security policy
			assert.Error(t, err, "the console has %+v", message)
		}
	})
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *browser) visit(link string) { b.t.Helper(); b.do(chromedp.Navigate(b.base + link)) }

// follow does what leads to another page, and waits for that.
func (b *browser) follow(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, steps...)
	require.NoError(b.t, err)
	require.EqualValues(b.t, http.StatusOK, response.Status)
}

func (b *browser) click(selector string) { b.t.Helper(); b.follow(chromedp.Click(selector)) }

func (b *browser) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	require.NoError(b.t, err)
	return value
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return b.eval(fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.textContent).join('|')", selector))
}

func TestAFailedJobFullOfHTMLStaysTextAndIsRetriedFromItsGroup(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	const html = `"'></pre><img src=x onerror=alert(1)><script>alert(2)</script>&amp;`
	db.Do("INSERT INTO task_queue (queue, params, last_error, status, created_at) VALUES (?, ?, ?, 'failed', '2020-03-04 22:00:00')", html, html, html)
	db.Do("INSERT INTO task_errors VALUES (1, 1, 1, ?, UTC_TIMESTAMP(), ?)", html, html)
	b := openBrowser(t, db)
	for _, link := range []string{"", "jobs", "queues", "failures", "job?id=1"} {
		b.visit(link)
		require.Contains(t, b.text("main"), html, link)
		require.Equal(t, "0", b.eval("document.querySelectorAll('main img, main script').length"))
	}
	require.Equal(t, html+"|"+html, b.text("pre"))
	require.Regexp(t, `^3/5/2020, 6:00:00.AM\|`, b.text("dd time"))

	b.visit("")
	b.click(".troubles a")
	b.click("a.cause")
	require.Equal(t, "1", b.text("tbody .id"))
	b.visit("failures")
	b.click("button[value=retry]")
	require.Equal(t, "Jobs retried: 1.|No job has failed", b.text(".notice, .empty h2"))
	db.AwaitStatuses("pending 1")
	require.Empty(t, b.dialogs)
}

func TestJobsAreSearchedByKeyboardPagedAndChangedInBulk(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(130, "kind, params", "IF(n % 2, 'odd', 'even'), n")
	b := openBrowser(t, db)
	b.visit("jobs?status=pending")
	b.follow(chromedp.SendKeys("input[name=kind]", "odd"+kb.Enter))
	require.Contains(t, b.eval("location.search"), "kind=odd")
	b.click("a[rel=next]")
	require.Equal(t, "29|27|25|23|21|19|17|15|13|11|9|7|5|3|1", b.text("tbody .id"))

	b.do(chromedp.Click("#tick-all"), chromedp.Click("input[name=id][value='1']"))
	b.click("#ticked button[value=bury]")
	require.Equal(t, "Jobs buried: 14.|1", b.text(".notice, tbody .id"))
	b.click("#all button[value=cancel]")
	require.Contains(t, testdb.Receive(t, b.dialogs), "Really cancel every pending job that matches")
	db.AwaitStatuses("pending 65\ncancelled 51\nburied 14")

	b.follow(chromedp.SendKeys("input[name=id]", "2"+kb.Enter))
	b.click("button[value=delete]")
	require.Equal(t, "Jobs deleted: 1.", b.text(".notice"))
}

func TestTheOverviewIsLiveAndQueuesSchedulesAndBatchesAreControlled(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.New(t))
	s.write("config.yaml", "schedules: {nightly: {cron: '@every 1000h', kind: plain}}")
	s.worker(shortLease).log.Await(t, "worker started")
	s.Await("1", "SELECT running FROM task_schedule_summary")
	b := openBrowser(t, s.DB)
	b.visit("queues")
	b.follow(chromedp.SendKeys("input[name=concurrency]", "3"), chromedp.SendKeys("input[name=rate]", "10/s"+kb.Enter))
	b.click("button[value=pause]")
	require.Equal(t, "1 3 100000", s.Text("SELECT paused, max_running, start_every_us FROM task_queue_settings"))

	b.visit("schedules")
	b.click("button[value=run]")
	s.AwaitStatuses("pending 1")
	b.click("button[value=pause]")
	require.Equal(t, "paused", b.text("tbody .badge"))
	b.click("tbody th a")
	require.Equal(t, "0 of 1 completed", b.text(".counts"))

	b.visit("")
	require.Equal(t, "0", b.text("figure:first-child strong"))
	s.run("quern", "queues", "resume", "default")
	testdb.Eventually(t, "the chart to rise", func() bool { return b.text("figure:first-child strong") == "1" })
	b.visit("workers")
	b.click("button[value=restart]")
	s.Await("0", "SELECT COUNT(*) FROM task_workers")
}

// With SCREENSHOTS naming a directory, it saves a picture of each page there.
func TestNoPageIsWiderThanItsScreen(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	scene, err := os.ReadFile("testdata/shop.sql")
	require.NoError(t, err)
	db.Client(string(scene))
	b := openBrowser(t, db)
	for _, width := range []int64{1360, 375} {
		b.do(chromedp.EmulateViewport(width, 760))
		for link := range strings.SplitSeq(",jobs?status=failed,job?id=1,job?id=3,failures,queues,batches,schedules,workers", ",") {
			b.visit(link)
			require.Equal(t, "true", b.eval("document.documentElement.scrollWidth <= document.documentElement.clientWidth"), "%q at %d", link, width)
			if dir := os.Getenv("SCREENSHOTS"); dir != "" {
				picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
				require.NoError(t, err)
				require.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%d-%s.png", width, link)), picture, 0o600))
			}
		}
		light := b.eval("getComputedStyle(document.body).backgroundColor")
		b.do(chromedp.Click("#theme"))
		require.NotEqual(t, light, b.eval("getComputedStyle(document.body).backgroundColor"))
	}
}
