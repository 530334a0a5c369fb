package beanstalk

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestEachCommandGetsItsTimeAndKeepsNoEarlierContextAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newConn(nil, nil)
		defer func() { c.cancel() }()
		for _, pause := range []time.Duration{0, time.Millisecond, time.Second, time.Second, time.Hour} {
			time.Sleep(pause)
			c.allowTime()
			deadline, _ := c.ctx.Deadline()
			require.InDelta(t, slowDatabase, time.Until(deadline), float64(slowDatabase/20))
			require.Equal(t, 1, strings.Count(fmt.Sprint(c.ctx), "WithDeadline"))
		}
	})
}
