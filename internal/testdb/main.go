package testdb

import (
	"testing"

	"go.uber.org/goleak"
)

// Main runs a package's tests, stops the server that they shared, and fails if a goroutine is left.
// Call it from TestMain.
func Main(m *testing.M) { goleak.VerifyTestMain(WithServer(m)) }

// WithServer returns m with a Run that stops the shared server at its end.
func WithServer(m *testing.M) interface{ Run() int } { return runThenStop{m} }

type runThenStop struct{ *testing.M }

func (m runThenStop) Run() int {
	defer func() {
		if shared != nil {
			_ = shared.Close()
		}
	}()
	return m.M.Run()
}
