package testdb

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is how long a test waits for something that should happen. Only a failing test takes that long.
var Patience = Scale(2*time.Minute, 10*time.Minute)

// Receive returns the next value from a channel, or fails the test when its patience ends.
func Receive[T any](t testing.TB, values <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-values:
	case <-time.After(Patience):
		require.FailNow(t, "nothing was received")
	}
	return value
}

// Eventually waits until condition holds.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waiting for %s", what)
	}
}

// AwaitExit waits until the process with this id has ended, whether or not anyone has reaped it.
func AwaitExit(t testing.TB, pid string) {
	t.Helper()
	ps, err := exec.LookPath("ps")
	require.NoError(t, err)
	require.NotEmpty(t, pid)
	Eventually(t, "the end of process "+pid, func() bool {
		state, err := exec.Command(ps, "-o", "stat=", "-p", pid).Output()
		return err != nil || strings.HasPrefix(strings.TrimSpace(string(state)), "Z")
	})
}

// Scale returns full under "make chaos", and otherwise quick.
func Scale[T any](quick, full T) T {
	if os.Getenv("QUERN_FULL_SCALE") != "" {
		return full
	}
	return quick
}
