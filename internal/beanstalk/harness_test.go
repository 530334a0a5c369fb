package beanstalk_test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/internal/beanstalk"
	"github.com/quern-queue/quern/internal/dsn"
	"github.com/quern-queue/quern/internal/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// site is a server that speaks the protocol.
type site struct {
	t       *testing.T
	address net.Addr
	*beanstalk.Server
	stop func()
}

func serve(t *testing.T, db *testdb.DB, config beanstalk.Config) *site {
	t.Helper()
	var err error
	config.MySQL, err = dsn.Parse(db.DSN)
	require.NoError(t, err)
	config.Log = cmp.Or(config.Log, slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	server, err := beanstalk.New(config)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- server.Serve(ctx, listener) }()
	s := &site{t, listener.Addr(), server, sync.OnceFunc(func() {
		cancel()
		require.NoError(t, testdb.Receive(t, done))
	})}
	t.Cleanup(s.stop)
	return s
}

type client struct {
	t *testing.T
	net.Conn
	in *bufio.Reader
}

func (s *site) dial() *client {
	s.t.Helper()
	socket, err := net.Dial(s.address.Network(), s.address.String())
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = socket.Close() })
	return &client{s.t, socket, bufio.NewReader(socket)}
}

func (c *client) send(command string) {
	c.t.Helper()
	_, err := io.WriteString(c, command+"\r\n")
	require.NoError(c.t, err)
}

var withBody = regexp.MustCompile(`^(?:OK|FOUND \d+|RESERVED \d+) (\d+)\r\n$`)

// read returns the next reply, with a body after a space, or "EOF".
func (c *client) read() string {
	c.t.Helper()
	require.NoError(c.t, c.SetReadDeadline(time.Now().Add(testdb.Patience)))
	line, err := c.in.ReadString('\n')
	if err != nil {
		require.NotErrorIs(c.t, err, os.ErrDeadlineExceeded)
		return "EOF"
	}
	match := withBody.FindStringSubmatch(line)
	if match == nil {
		return strings.TrimSuffix(line, "\r\n")
	}
	size, _ := strconv.Atoi(match[1])
	body := make([]byte, size+2)
	_, err = io.ReadFull(c.in, body)
	require.NoError(c.t, err)
	require.Equal(c.t, "\r\n", string(body[size:]))
	return strings.TrimSuffix(line, match[1]+"\r\n") + string(body[:size])
}

func (c *client) ask(command string) string {
	c.t.Helper()
	c.send(command)
	return c.read()
}

// talk takes commands and the replies that they must get, in turn.
func (c *client) talk(transcript ...string) {
	c.t.Helper()
	for i := 0; i < len(transcript); i += 2 {
		require.Equal(c.t, transcript[i+1], c.ask(transcript[i]), "%.60q", transcript[i])
	}
}

// stat returns the values of keys in the reply to a command, with spaces between them.
func (c *client) stat(command string, keys ...string) string {
	c.t.Helper()
	document := c.ask(command)
	var values []string
	for _, key := range keys {
		match := regexp.MustCompile(`(?m)^` + key + `: (.*)$`).FindStringSubmatch(document)
		require.NotNil(c.t, match, "%s in %s", key, document)
		values = append(values, match[1])
	}
	return strings.Join(values, " ")
}

func (c *client) awaitStat(want, command string, keys ...string) {
	c.t.Helper()
	testdb.Eventually(c.t, fmt.Sprint(keys, " to be ", want), func() bool { return c.stat(command, keys...) == want })
}

func put(priority, delay, ttr int, body string) string {
	return fmt.Sprintf("put %d %d %d %d\r\n%s", priority, delay, ttr, len(body), body)
}
