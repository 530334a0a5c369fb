package beanstalk

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// maxLine is the length of the longest command, with its CRLF.
const maxLine = 224

// reply is an answer without its CRLF. As an error it means: send this, and go on.
type reply string

func (r reply) Error() string { return string(r) }

const (
	badFormat      reply = "BAD_FORMAT"
	unknownCommand reply = "UNKNOWN_COMMAND"
	notFound       reply = "NOT_FOUND"
	outOfMemory    reply = "OUT_OF_MEMORY"
	internalError  reply = "INTERNAL_ERROR"
)

// request is a command with its arguments. Those that it does not take are zero.
type request struct {
	*command
	id         int64 // -1 stands for one too large to exist
	priority   uint32
	delay, ttr time.Duration
	size       int64         // of a put's body
	bound      int64         // of a kick
	timeout    time.Duration // of a reserve; negative for none
	tube       string
}

// command is one of the protocol's 25.
type command struct {
	// prefix is what a line must begin with. Where it ends in a space, the bare name is an unknown command.
	prefix    string
	arguments func(*scanner, *request)
	run       func(*conn, request) error
}

func (c *command) name() string { return strings.TrimSpace(c.prefix) }

// commands are tried in order, so a name comes before any that it begins with.
var commands []command

func init() { // as an initializer it would refer to itself, through stats
	none := func(*scanner, *request) {}
	id := func(s *scanner, r *request) { r.id = s.id() }
	tube := func(s *scanner, r *request) { s.space(); r.tube = s.tube() }
	bareTube := func(s *scanner, r *request) { r.tube = s.tube() }
	commands = []command{
		{"put ", func(s *scanner, r *request) {
			r.priority, r.delay, r.ttr, r.size = s.uint32(), s.seconds(), max(s.seconds(), time.Second), int64(s.uint32())
		}, (*conn).put},
		{"reserve-with-timeout", func(s *scanner, r *request) {
			s.space()
			seconds, _ := s.loose()
			r.timeout = time.Duration(max(min(seconds, math.MaxUint32), -1)) * time.Second
		}, (*conn).reserve},
		{"reserve-job", id, (*conn).reserveJob},
		{"reserve", func(_ *scanner, r *request) { r.timeout = -1 }, (*conn).reserve},
		{"delete ", id, (*conn).delete},
		{"release ", func(s *scanner, r *request) { r.id, r.priority, r.delay = s.id(), s.uint32(), s.seconds() }, (*conn).release},
		{"bury ", func(s *scanner, r *request) { r.id, r.priority = s.id(), s.uint32() }, (*conn).bury},
		{"touch ", id, (*conn).touch},
		{"kick ", func(s *scanner, r *request) {
			bound, ok := s.loose()
			r.bound, s.failed = int64(uint32(bound)), !ok
		}, (*conn).kick},
		{"kick-job ", id, (*conn).kickJob},
		{"peek ", id, (*conn).peek},
		{"peek-ready", none, (*conn).peekReady},
		{"peek-delayed", none, (*conn).peekDelayed},
		{"peek-buried", none, (*conn).peekBuried},
		{"use ", bareTube, (*conn).use},
		{"watch ", bareTube, (*conn).watch},
		{"ignore ", bareTube, (*conn).ignore},
		{"stats-job", id, (*conn).statsJob},
		{"stats-tube", tube, (*conn).statsTube},
		{"stats", none, (*conn).stats},
		{"list-tubes-watched", none, (*conn).listTubesWatched},
		{"list-tube-used", none, (*conn).listTubeUsed},
		{"list-tubes", none, (*conn).listTubes},
		{"pause-tube", func(s *scanner, r *request) {
			s.rest = strings.TrimLeft(s.rest, " ")
			r.tube, r.delay = s.tube(), s.seconds()
		}, (*conn).pauseTube},
		{"quit", func(s *scanner, _ *request) { s.rest = "" }, (*conn).quit},
	}
}

// parse reads a line without its CRLF. It is as strict, and as lenient, as beanstalkd 1.12.
func parse(line string) (request, error) {
	if strings.Contains(line, "\x00") {
		return request{}, badFormat
	}
	for i := range commands {
		if rest, found := strings.CutPrefix(line, commands[i].prefix); found {
			r, s := request{command: &commands[i]}, scanner{rest: rest}
			if r.arguments(&s, &r); s.failed || s.rest != "" {
				return request{}, badFormat
			}
			return r, nil
		}
	}
	return request{}, unknownCommand
}

// scanner reads arguments. After one that is malformed, what it returns means nothing.
type scanner struct {
	rest   string
	failed bool
}

func (s *scanner) space() {
	var found bool
	s.rest, found = strings.CutPrefix(s.rest, " ")
	s.failed = s.failed || !found
}

// span takes the longest prefix that has only these bytes.
func (s *scanner) span(allowed string) (taken string) {
	n := len(s.rest) - len(strings.TrimLeft(s.rest, allowed))
	taken, s.rest = s.rest[:n], s.rest[n:]
	return taken
}

const (
	digits    = "0123456789"
	tubeBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" + digits + "-+/;.$_()"
)

func (s *scanner) number(bits int) uint64 {
	s.span(" ")
	n, err := strconv.ParseUint(s.span(digits), 10, bits)
	s.failed = s.failed || err != nil
	return n
}

func (s *scanner) uint32() uint32         { return uint32(s.number(32)) }
func (s *scanner) seconds() time.Duration { return time.Duration(s.number(32)) * time.Second }
func (s *scanner) id() int64              { return max(int64(s.number(64)), -1) }

// loose reads a number that may have a sign, and ignores whatever follows.
func (s *scanner) loose() (n int64, ok bool) {
	s.span(" \t")
	sign := s.span("+-")
	magnitude, err := strconv.ParseUint(s.span(digits), 10, 64)
	if n, s.rest = int64(min(magnitude, math.MaxInt64)), ""; sign == "-" {
		n = -n
	}
	return n, err == nil
}

func (s *scanner) tube() string {
	name := s.span(tubeBytes)
	s.failed = s.failed || !isTube(name)
	return name
}

// isTube reports whether a queue's name can appear in the protocol. Other queues, and their jobs, do not.
func isTube(name string) bool {
	return name != "" && len(name) <= 200 && name[0] != '-' && strings.TrimLeft(name, tubeBytes) == ""
}

// httpLine matches the lines that a browser sends before any body that a web page may have chosen.
var httpLine = regexp.MustCompile(`^((GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|TRACE|PRI) [/*h]|(?i:host):)`)
