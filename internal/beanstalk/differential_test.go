package beanstalk_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/internal/beanstalk"
	"github.com/quern-queue/quern/internal/child"
	"github.com/quern-queue/quern/internal/testdb"
)

// original starts beanstalkd itself.
func original(t *testing.T) *site {
	t.Helper()
	dir, err := os.MkdirTemp("", "bs") // a socket's path is short
	require.NoError(t, err)
	address := &net.UnixAddr{Net: "unix", Name: filepath.Join(dir, "s")}
	process, err := child.Start(exec.Command("beanstalkd", "-l", "unix:"+address.Name))
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = process.Kill()
		<-process.Exited()
		_ = os.RemoveAll(dir)
	})
	testdb.Eventually(t, "beanstalkd's socket", func() bool { _, err := os.Stat(address.Name); return err == nil })
	return &site{t: t, address: address}
}

var (
	ownValues = regexp.MustCompile(`(?m)^(age|pid|uptime|rusage-.time|hostname|os|platform): .*$`)
	serverID  = regexp.MustCompile(`(?m)^(draining: .*\nid): .*$`)
	// Times are multiples of 1,000 s, so what is left of one rounds to the same hundred however slow the test is.
	timeLeft = regexp.MustCompile(`(?m)(time-left: \d*)\d\d$`)
)

func normal(command, reply string) string {
	if command == "list-tubes" {
		return strings.Join(slices.Sorted(strings.Lines(reply)), "")
	}
	return timeLeft.ReplaceAllString(serverID.ReplaceAllString(ownValues.ReplaceAllString(reply, "$1"), "$1"), "$1")
}

// pair is a connection to each server.
type pair [2]*client

// game is a random sequence of commands. Both servers number their jobs from 1, so ids need no translation.
type game struct {
	*rand.Rand
	t       *testing.T
	sites   [2]*site
	conns   []pair
	history []string
	puts    int
	seen    map[string]bool // each command's name, with the first word of each reply that it got
}

func (g *game) dial() pair { return pair{g.sites[0].dial(), g.sites[1].dial()} }

func (g *game) both(conn int, command string) string {
	g.t.Helper()
	want, got := g.conns[conn][0].ask(command), g.conns[conn][1].ask(command)
	g.history = append(g.history, fmt.Sprintf("%d: %.50q -> %.30q", conn, command, want))
	require.Equal(g.t, normal(command, want), normal(command, got), "after\n%s", strings.Join(g.history[max(0, len(g.history)-25):], "\n"))
	name, _, _ := strings.Cut(command, " ")
	word, _, _ := strings.Cut(want, " ")
	g.seen[name+" "+word] = true
	return want
}

func pick[T any](g *game, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *game) command(held []int) string {
	tube, id := pick(g, "default", "a", "A", "b-+/;.$_()"), max(g.puts+1-g.IntN(12), 0)
	if len(held) > 0 && g.IntN(3) > 0 {
		id = pick(g, held...)
	}
	priority, delay := pick[int64](g, 0, 1023, 1024, 1024, 1<<32-1), pick(g, 0, 0, 0, 1000, 2000)
	switch n := g.IntN(100); {
	case n < 18:
		body := pick(g, "", "{}", "é\r\n'\\", "\xff\x00", strings.Repeat("x", 65_535), strings.Repeat("x", 65_536), "a", "b", "c")
		return fmt.Sprintf("put %d %d %d %d\r\n%s", priority, delay, pick(g, 1000, 3000), len(body), body)
	case n < 32:
		return "reserve-with-timeout 0"
	case n < 38:
		return fmt.Sprint("release ", id, " ", priority, " ", delay)
	case n < 43:
		return fmt.Sprint("bury ", id, " ", priority)
	case n < 68:
		return fmt.Sprint(pick(g, "delete", "delete", "delete", "delete", "touch", "peek", "kick-job", "reserve-job", "stats-job", "stats-job"), " ", id)
	case n < 84:
		return pick(g, "use", "watch", "ignore", "ignore", "stats-tube", "stats-tube") + " " + tube
	case n < 86:
		return fmt.Sprint("kick ", g.IntN(4))
	case n < 88: // only a tube that always exists, since Quern keeps the pause of one that has gone
		return pick(g, "pause-tube default 0", "pause-tube default 0", "pause-tube default 1000", "pause-tube none 5")
	}
	return pick(g, "peek-ready", "peek-delayed", "peek-buried", "stats", "list-tubes", "list-tube-used", "list-tubes-watched", "quit")
}

func TestRandomCommandsGetTheRepliesOfBeanstalkd(t *testing.T) {
	t.Parallel()
	first, _ := strconv.ParseUint(os.Getenv("SEED"), 10, 64)
	for n := range testdb.Scale[uint64](2, 20) {
		seed := cmp.Or(first, 1) + n
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			g := &game{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, seen: map[string]bool{}}
			g.sites = [2]*site{original(t), serve(t, testdb.New(t), beanstalk.Config{})}
			held := make([][]int, 3)
			for conn := range held {
				g.conns = append(g.conns, g.dial())
				g.both(conn, "list-tube-used")
			}
			for range 2500 {
				conn, id := g.IntN(len(g.conns)), 0
				switch reply := g.both(conn, g.command(held[conn])); {
				case reply == "EOF":
					g.conns[conn], held[conn] = g.dial(), nil
					g.both(conn, "list-tube-used")
				case strings.HasPrefix(reply, "INSERTED"):
					g.puts++
				case strings.HasPrefix(reply, "RESERVED"):
					_, err := fmt.Sscanf(reply, "RESERVED %d", &id)
					require.NoError(t, err)
					held[conn] = append(held[conn][max(0, len(held[conn])-2):], id)
				}
			}
			require.Greater(t, len(g.seen), 36, "too few sorts of reply came up: %v", g.seen)
		})
	}
}

func TestMalformedCommandsGetTheRepliesOfBeanstalkd(t *testing.T) {
	t.Parallel()
	g := &game{t: t, seen: map[string]bool{}, sites: [2]*site{original(t), serve(t, testdb.New(t), beanstalk.Config{})}}
	g.conns = []pair{g.dial()}
	for name := range strings.FieldsSeq(`put use reserve-job delete release bury touch watch ignore peek peek-ready peek-delayed peek-buried
		kick kick-job stats stats-job stats-tube list-tubes list-tube-used list-tubes-watched pause-tube PUT frobnicate`) {
		for rest := range strings.SplitSeq("| |x| x| -a| 9| 9 |  9| 9x| -1| +1|\t9| 9 9| 9 9 | 9 9 9| 9 4294967296 9| 9 9 9 x| 9 9 9 4294967296| a\x00|"+
			" 18446744073709551615| 99999999999999999999|  default  0| é| "+strings.Repeat("a", 200)+"| "+strings.Repeat("a", 201)+"| "+strings.Repeat("a", 5000), "|") {
			g.both(0, name+rest)
		}
	}
	for _, command := range []string{"", "a\nb", "reserve ", "reservex", "reserve-with-timeout", "reserve-with-timeout x", "reserve-with-timeout 0 x", "put 1 0 1 2\r\nab", "quit now"} {
		g.both(0, command)
	}
}
