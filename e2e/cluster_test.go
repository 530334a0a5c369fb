//go:build cluster

package e2e_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/migrations"
)

func TestChaosOnAClusterWhosePrimaryIsKilled(t *testing.T) {
	members, ports := startCluster(t)
	primary := members[0]
	require.NoError(t, migrations.Up(t.Context(), primary.DB.DB))
	s := newSite(t, primary)
	primary.Do("CREATE USER app@'127.0.0.1'")
	primary.Do("GRANT SELECT, INSERT, UPDATE, DELETE ON " + primary.Name + ".* TO app@'127.0.0.1'")
	dsn := fmt.Sprintf("app@tcp(%s)/%s", s.startHAProxy(members, ports), primary.Name)
	s.DB = primary.Via(dsn)
	testdb.Eventually(t, "HAProxy", func() bool { return s.Ping() == nil })

	const jobs = 200_000
	c := newChaos(s, dsn, "app")
	failOver := sync.OnceFunc(func() {
		c.later.Wait() // every worker is awake, and none is replaced until work has resumed
		killed := time.Now()
		primary.Server.Kill()
		for _, w := range c.workers {
			testdb.Eventually(t, "a worker to run jobs again", func() bool {
				var holds bool
				err := s.Get(&holds, `SELECT COUNT(*) > 0 FROM task_queue JOIN task_workers AS w ON w.id = worker_id
					WHERE status = 'processing' AND pid = ? AND updated_at > ?`, w.Pid, killed.Add(time.Second))
				return err == nil && holds
			})
		}
		t.Logf("all four workers were running jobs again %.1f s after the kill", time.Since(killed).Seconds())
	})
	c.faults["primary killed, if it is time"] = func() {
		var last int
		if s.Get(&last, "SELECT MAX(id) FROM task_queue") == nil && last > jobs/3 {
			failOver()
		}
	}
	c.requireSound(c.run(jobs, 2*time.Minute))
	require.Error(t, primary.Ping(), "the primary was never killed")
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

// startCluster returns three members of a replication group, the primary first, and their ports on loopback.
func startCluster(t *testing.T) (members []*testdb.DB, ports []string) {
	for range 3 {
		ports = append(ports, freePort(t))
	}
	for i, port := range ports {
		member := testdb.EmptyPrivate(t,
			"--skip-networking=OFF", "--bind-address=127.0.0.1", "--port="+port, "--report-host=127.0.0.1", "--skip-name-resolve",
			fmt.Sprint("--server-id=", i+1), "--gtid-mode=ON", "--enforce-gtid-consistency=ON",
			"--plugin-load-add=group_replication.so", "--group-replication-start-on-boot=OFF",
			"--group-replication-group-name=aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa", "--group-replication-recovery-get-public-key=ON",
			// With this stack the members talk through their SQL ports, and so only on loopback.
			"--group-replication-communication-stack=MYSQL", "--group-replication-local-address=127.0.0.1:"+port,
			"--group-replication-group-seeds=127.0.0.1:"+strings.Join(ports, ",127.0.0.1:"), "--group-replication-ssl-mode=REQUIRED",
			"--group-replication-recovery-use-ssl=ON")
		name := slices.Concat(members, []*testdb.DB{member})[0].Name
		member.Client(fmt.Sprintf(`
			CREATE DATABASE IF NOT EXISTS %s;
			CREATE USER repl@'127.0.0.1' IDENTIFIED BY 'repl';
			GRANT REPLICATION SLAVE, CONNECTION_ADMIN, BACKUP_ADMIN, GROUP_REPLICATION_STREAM ON *.* TO repl@'127.0.0.1';
			RESET BINARY LOGS AND GTIDS;
			SET GLOBAL group_replication_bootstrap_group = %t;
			START GROUP_REPLICATION USER = 'repl', PASSWORD = 'repl';
			SET GLOBAL group_replication_bootstrap_group = OFF`, name, i == 0))
		members = append(members, member)
		members[0].Await(fmt.Sprint(i+1), "SELECT COUNT(*) FROM performance_schema.replication_group_members WHERE member_state = 'ONLINE'")
	}
	return members, ports
}

// startHAProxy routes to the member that says it is writable, and returns its address.
func (s *site) startHAProxy(members []*testdb.DB, ports []string) string {
	address := "127.0.0.1:" + freePort(s.t)
	config := `
defaults
	mode tcp
	timeout connect 2s
	timeout client 10m
	timeout server 10m
listen primary
	bind ` + address + `
	option httpchk
	default-server check inter 500ms fall 2 rise 1 on-marked-down shutdown-sessions
`
	for i, member := range members {
		check := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var readOnly bool
			if member.GetContext(r.Context(), &readOnly, "SELECT @@super_read_only") != nil || readOnly {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}))
		s.t.Cleanup(check.Close)
		config += fmt.Sprintf("\tserver m%d 127.0.0.1:%s port %d\n", i, ports[i], check.Listener.Addr().(*net.TCPAddr).Port)
	}
	s.write("haproxy.cfg", config)
	s.start("haproxy", "-db", "-f", "haproxy.cfg").log.Await(s.t, "primary/m2 is DOWN")
	return address
}
