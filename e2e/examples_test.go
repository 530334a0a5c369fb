package e2e_test

import (
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/internal/testdb"
)

func source(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("..", path))
	require.NoError(t, err)
	return string(content)
}

// school returns a site with the example's tables, in which only the first members are left to be cleared.
func school(t *testing.T, members int) *site {
	t.Helper()
	s := newSite(t, testdb.New(t))
	s.run("hourclear", "seed")
	s.Do("DELETE FROM vendor_member WHERE vendor_member_id BETWEEN ? AND 20000", members+1)
	return s
}

func TestTheDemoClearsEveryMemberOnAServerOfItsOwn(t *testing.T) {
	t.Parallel()
	scratch, err := os.MkdirTemp("", "q") // t.TempDir is too long for a socket
	require.NoError(t, err)
	s := &site{t: t, dir: t.TempDir(), env: []string{"TMPDIR=" + scratch}}
	require.Regexp(t, "20000 jobs completed\n +0 jobs not completed\n +20000 members cleared\n +3000 members who keep", s.run("quern", "dev", "--", "hourclear", "demo"))
	require.NoError(t, os.Remove(scratch), "the server's files are gone")
}

func TestHourClearingSparesAMemberWhoRenewsAndReportsAFailure(t *testing.T) {
	t.Parallel()
	config := source(t, "examples/hourclear/quern.yaml")
	crontab := regexp.MustCompile(`0 3 \* \* \* (quern .*)`).FindStringSubmatch(config)[1]
	for form, commands := range map[string][2]string{
		"go command":  {"hourclear clear", "hourclear"},
		"go schedule": {"hourclear schedule trigger class-end", "hourclear"},
		"config":      {"quern schedule trigger class-end", "quern"},
		"crontab":     {strings.Replace(crontab, "/etc/quern/quern.yaml", "config.yaml", 1), "quern"},
	} {
		t.Run(form, func(t *testing.T) {
			t.Parallel()
			s := school(t, 100)
			if commands[1] == "quern" {
				s.write("config.yaml", config)
			}
			s.run("sh", "-c", commands[0])
			s.AwaitStatuses("pending 100")
			s.Do("UPDATE vendor_member SET student_expire_time = NOW() + INTERVAL 1 YEAR WHERE vendor_member_id = 7")
			s.Do("ALTER TABLE vendor_member ADD CONSTRAINT stubborn CHECK (vendor_member_id <> 9 OR goods_status = 0)")

			s.start(commands[1], "work")
			testdb.Eventually(t, "the failure's report", func() bool {
				s.Do("UPDATE task_queue SET available_at = UTC_TIMESTAMP() WHERE id IN (SELECT job_id FROM task_errors)") // skips the backoff
				return s.Int("SELECT COUNT(*) FROM clear_failure") > 0
			})
			s.AwaitStatuses("completed 100\nfailed 1")
			require.Equal(t, "7 8 0\n9 10 0", s.Text(
				"SELECT vendor_member_id, student_remain_hours, goods_status FROM vendor_member WHERE vendor_member_id <= 100 AND student_remain_hours > 0"))
			require.Equal(t, "9 3 1", s.Text(
				"SELECT vendor_member_id, attempts, error LIKE '%stubborn%' FROM clear_failure JOIN task_queue ON id = job_id"))
		})
	}
}

func TestOnlyTheUnpaidOrderIsCancelled(t *testing.T) {
	t.Parallel()
	require.Contains(t, newSite(t, testdb.New(t)).run("ordertimeout", "-time-to-pay=3s"), "prompt customer: paid\nforgetful customer: cancelled\n")
}

func TestTheFlashSaleSellsExactlyItsStock(t *testing.T) {
	t.Parallel()
	require.Equal(t, "1500 clicks by 1000 buyers: 10 orders for 10 buyers, 0 items left\n", newSite(t, testdb.New(t)).run("flashsale"))
}

func TestDevRunsTheRepositorysConfig(t *testing.T) {
	t.Parallel()
	s := &site{t: t, dir: t.TempDir()}
	s.write("config.yaml", strings.Replace(source(t, "config.yaml"), "concurrency:", "# concurrency:", 1)) // a restart must not need it
	dev := s.start("quern", "dev", "--dashboard=127.0.0.1:0", "--beanstalkd=127.0.0.1:0")
	dev.log.Await(t, "worker started")
	s.dsn = regexp.MustCompile(`export QUERN_DSN='(.*)'`).FindStringSubmatch(dev.log.String())[1]
	socket := regexp.MustCompile(`unix\((.*)\)`).FindStringSubmatch(s.dsn)[1]
	info, err := os.Stat(filepath.Dir(socket))
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o700), info.Mode().Perm())

	s.run("quern", "enqueue", "hello", `"world"`)
	dev.log.Await(t, `kind=hello output="\"world\""`)
	s.run("quern", "workers", "restart")
	testdb.Eventually(t, "a new worker", func() bool { return strings.Count(dev.log.String(), "worker started") == 2 })
	_, overview := get(t, "http://"+dev.address("the dashboard"))
	require.Contains(t, overview, "default")
	dev.send(syscall.SIGINT)
	dev.succeeds()
	require.NoDirExists(t, filepath.Dir(socket))
}

// supervised is the three workers of deploy/supervisord.conf under a real supervisord.
type supervised struct {
	*site
	daemon *process
}

func (s *site) supervise(program string) supervised {
	me, err := user.Current()
	require.NoError(s.t, err)
	sockets, err := os.MkdirTemp("", "q")
	require.NoError(s.t, err)
	s.t.Cleanup(func() { require.NoError(s.t, os.RemoveAll(sockets)) })
	s.write("supervisord.conf", `
[supervisord]
nodaemon=true
[unix_http_server]
file=`+sockets+`/sock
[supervisorctl]
serverurl=unix://`+sockets+`/sock
[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
`+strings.NewReplacer("/usr/local/bin/quern", filepath.Join(bin, program), "/etc/quern", s.dir, "/var/log/supervisor", s.dir, "www-data", me.Username).
		Replace(source(s.t, "deploy/supervisord.conf")))
	daemon := s.start("supervisord", "--configuration=supervisord.conf")
	s.t.Cleanup(func() { // before the kill, which would leave its workers running
		daemon.send(syscall.SIGTERM)
		daemon.succeeds()
	})
	return supervised{s, daemon}
}

func (s supervised) control(args ...string) string {
	return s.run("supervisorctl", append([]string{"--configuration=supervisord.conf"}, args...)...)
}

func TestUnderSupervisordAKillAndARestartClearEveryMemberOnce(t *testing.T) {
	t.Parallel()
	s := school(t, 6000)
	s.Do(`CREATE TRIGGER audit AFTER UPDATE ON vendor_member FOR EACH ROW INSERT INTO effects (token) VALUES (NEW.vendor_member_id)`)
	s.write("config.yaml", source(t, "examples/hourclear/quern.yaml"))
	s.env = []string{"QUERN_LEASE=4s"}
	supervisor := s.supervise("quern")
	s.Await("3", "SELECT COUNT(*) FROM task_workers")

	// A lock on one member keeps a job running until its worker is killed. That job is rescued after the restart.
	brake := s.MustBegin()
	brake.MustExec("SELECT 1 FROM vendor_member WHERE vendor_member_id = 500 FOR UPDATE")
	s.run("quern", "schedule", "trigger", "class-end")
	s.Await("1", "SELECT COUNT(*) >= 1000 FROM effects")
	holder := s.Int(`SELECT pid FROM task_workers AS w JOIN task_queue ON w.id = worker_id WHERE params LIKE '%:500}'`)
	require.NoError(t, syscall.Kill(holder, syscall.SIGKILL))
	require.NoError(t, brake.Rollback())
	supervisor.control("restart", "quern:*")

	s.AwaitStatuses("completed 6000")
	require.Equal(t, "6000 6000", s.Text("SELECT COUNT(*), COUNT(DISTINCT token) FROM effects"))
	require.Contains(t, s.run("hourclear", "report"), "6000 members cleared")
	require.Positive(t, s.Int("SELECT SUM(rescues) FROM task_queue"))
	require.Contains(t, supervisor.daemon.log.String(), "terminated by SIGKILL")
	require.Equal(t, 3, strings.Count(supervisor.control("status"), "RUNNING"))
}
