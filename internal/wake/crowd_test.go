package wake

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestGatherWaitsOnlyForACrowdThatWasJustServed(t *testing.T) {
	const apart = 100 * time.Microsecond
	for name, c := range map[string]struct {
		served      []int
		since, want time.Duration
		coming      int
	}{
		"nobody was served":  {coming: 9},
		"a few were":         {served: []int{3}, coming: 9},
		"all come back":      {served: []int{10}, coming: 15, want: 9 * apart},
		"some stay away":     {served: []int{10}, coming: 5, want: longestWait},
		"it was long ago":    {served: []int{10}, since: memory},
		"the crowd has gone": {served: []int{2000, 1, 1, 1, 1, 1}},
		"one straggled":      {served: []int{20, 1}, coming: 15, want: 9 * apart},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var crowd Crowd
				for _, n := range c.served {
					crowd.Served(n)
				}
				time.Sleep(c.since)
				var others atomic.Int64
				arrived, start := NewSignal(), time.Now()
				for i := range c.coming {
					defer time.AfterFunc(time.Duration(i+1)*apart, func() { others.Add(1); arrived.Send() }).Stop()
				}
				crowd.Gather(func() int { return 1 + int(others.Load()) }, arrived)
				assert.Equal(t, c.want, time.Since(start))
			})
		})
	}
}
