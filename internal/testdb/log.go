package testdb

import (
	"bytes"
	"strings"
	"sync"
	"testing"
)

// Log collects what a worker or a process writes, for a test to read meanwhile.
type Log struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buffer.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buffer.String()
}

// Await waits until the log contains text.
func (l *Log) Await(t testing.TB, text string) {
	t.Helper()
	Eventually(t, "a log line with "+text, func() bool { return strings.Contains(l.String(), text) })
}
