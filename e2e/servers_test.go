package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/internal/testdb"
)

// address waits for a process to log where it serves something, and returns that.
func (p *process) address(what string) string {
	p.t.Helper()
	p.log.Await(p.t, "serving "+what)
	return regexp.MustCompile(`serving ` + what + `" \w+=(?:http://)?(127[\d.:]+|\S+)`).FindStringSubmatch(p.log.String())[1]
}

func get(t *testing.T, url string) (status int, body string) {
	t.Helper()
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(content)
}

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	cmd := exec.Command("promtool", args...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestMetricsPassPromtoolAndHaveWhatTheAlertsUse(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.New(t))
	s.write("config.yaml", "handlers: {ok: {sql: DO 0}, bad: {sql: DO nothing(), max_attempts: 2, backoff: 0}}")
	s.Do(`INSERT INTO task_queue (queue, kind, rescues) VALUES ('default', 'ok', 1), ('default', 'bad', 0), ('a"\nb', 'x', 0)`)
	s.Do(`INSERT INTO task_schedules (name, cron, timezone, next_at) VALUES ('late', '@daily', 'UTC', UTC_TIMESTAMP() - INTERVAL 1000 SECOND)`)
	work := s.start("quern", "work", "--metrics=127.0.0.1:0")
	base := "http://" + work.address("metrics")
	s.AwaitStatuses("pending 1\ncompleted 1\nfailed 1")

	_, metrics := get(t, base+"/metrics")
	promtool(t, metrics, "check", "metrics")
	promtool(t, "", "check", "rules", "../deploy/alerts.yml")
	for _, want := range []string{
		`quern_job_runs_total{kind="bad",outcome="retried",queue="default"} 1`, `quern_job_runs_total{kind="bad",outcome="failed",queue="default"} 1`,
		`quern_job_rescues_total{kind="ok",queue="default"} 1`, `quern_job_wait_seconds_count{kind="bad",queue="default"} 2`,
		`quern_queue_jobs{queue="default",status="failed"} 1`, `quern_queue_unserved_jobs{queue="a\"\nb"} 1`, `quern_schedule_lag_seconds{schedule="late"} 1`,
	} {
		require.Contains(t, metrics, want)
	}
	rules, err := os.ReadFile("../deploy/alerts.yml")
	require.NoError(t, err)
	for _, name := range regexp.MustCompile(`quern_\w+`).FindAllString(string(rules), -1) {
		require.Contains(t, metrics, "# TYPE "+name+" ")
	}
	status, _ := get(t, base+"/readyz")
	require.Equal(t, http.StatusOK, status)
	work.send(syscall.SIGTERM)
	work.succeeds()
}

func TestTheDashboardNeedsAPasswordOffLoopbackAndItsHealthChecksNone(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.New(t))
	output, err := s.command("quern", "dashboard", "--listen=:0").CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(output), "set QUERN_DASHBOARD_PASSWORD")

	s.env = []string{"QUERN_DASHBOARD_PASSWORD=pw"}
	dashboard := s.start("quern", "dashboard", "--listen=127.0.0.1:0")
	address := dashboard.address("the dashboard")
	_, metrics := get(t, "http://u:pw@"+address+"/metrics")
	require.Contains(t, metrics, "quern_database_up 1")
	s.Do("DROP TABLE task_keys")
	for path, want := range map[string]int{"/": 401, "/metrics": 401, "/healthz": 200, "/readyz": 503} {
		status, _ := get(t, "http://"+address+path)
		require.Equal(t, want, status, path)
	}
	dashboard.send(syscall.SIGTERM)
	dashboard.succeeds()
}

func TestAKilledProtocolServersJobsAreRescued(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.New(t))
	serve := func() (*process, func(command string) string) {
		server := s.start("quern", "beanstalkd", "--listen=unix:bs.sock", shortLease)
		server.address("the beanstalkd protocol")
		socket, err := net.Dial("unix", s.dir+"/bs.sock")
		require.NoError(t, err)
		t.Cleanup(func() { _ = socket.Close() })
		replies := bufio.NewScanner(socket)
		return server, func(command string) string {
			fmt.Fprint(socket, command+"\r\n")
			require.True(t, replies.Scan())
			if strings.HasPrefix(replies.Text(), "RESERVED") {
				replies.Scan()
			}
			return replies.Text()
		}
	}
	first, ask := serve()
	require.Equal(t, "INSERTED 1 body", ask("put 0 0 3600 4\r\nbody")+" "+ask("reserve"))
	first.kill()

	second, ask := serve()
	require.Equal(t, "body DELETED", ask("reserve-with-timeout 100")+" "+ask("delete 1"))
	second.send(syscall.SIGUSR1)
	testdb.Eventually(t, "draining", func() bool { return ask("put 0 0 1 0\r\n") == "DRAINING" })
	second.send(syscall.SIGTERM)
	second.succeeds()
}
