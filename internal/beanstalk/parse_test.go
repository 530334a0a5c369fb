package beanstalk

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzTheParserAcceptsOnlyArgumentsWithinTheProtocolsBounds(f *testing.F) {
	for _, command := range commands {
		for _, rest := range []string{"", " 1", " a", " a 1", " 1 2", " 1 2 3", " 4294967295 0 0 4294967295", " -9223372036854775808", " 18446744073709551615"} {
			f.Add(command.name() + rest)
		}
	}
	f.Fuzz(func(t *testing.T, line string) {
		r, err := parse(line)
		if err != nil {
			require.Contains(t, []error{badFormat, unknownCommand}, err)
			return
		}
		require.True(t, strings.HasPrefix(line, r.name()))
		require.False(t, httpLine.MatchString(line))
		require.True(t, r.tube == "" || isTube(r.tube) && strings.Contains(line, r.tube))
		require.GreaterOrEqual(t, r.id, int64(-1))
		require.GreaterOrEqual(t, r.timeout, -time.Second)
		for _, n := range []int64{r.size, r.bound, int64(r.delay / time.Second), int64(r.ttr / time.Second), int64(max(r.timeout, 0) / time.Second)} {
			require.True(t, n >= 0 && n <= math.MaxUint32)
		}
	})
}
