package quern_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
)

func ExampleDefine() {
	type Order struct {
		ID int64 `json:"id"`
	}
	cancelOrder := quern.Define[Order]("cancel_order", quern.Queue("orders"), quern.MaxAttempts(3))

	task := cancelOrder.New(Order{7}, quern.Delay(30*time.Minute))
	fmt.Println(task.Queue, task.Kind, string(task.Params), task.Delay)
	// Output: orders cancel_order {"id":7} 30m0s
}

func TestTaskOptionsOverrideTheKindsWithoutChangingIt(t *testing.T) {
	kind := quern.Define[string]("k", quern.Priority(5), quern.Meta("a", "1"))
	task := kind.New("<b>", quern.Priority(0), quern.Meta("b", "2"))
	require.Equal(t, uint32(0), task.Priority)
	require.Equal(t, map[string]string{"a": "1", "b": "2"}, task.Meta)
	require.Equal(t, `"<b>"`, string(task.Params))

	require.Equal(t, uint32(5), kind.New("").Priority)
	require.Equal(t, map[string]string{"a": "1"}, kind.New("").Meta)
}

func TestRawParamsAreCopiedSoThatABufferCanBeReused(t *testing.T) {
	buffer := []byte("one")
	task := quern.Define[quern.Raw]("k").New(buffer)
	copy(buffer, "two")
	require.Equal(t, "one", string(task.Params))
}

func TestValidateNamesTheFault(t *testing.T) {
	raw := quern.Define[quern.Raw]("k")
	for want, task := range map[string]quern.Task{
		"kind: the name is empty":     {},
		"cannot be encoded":           quern.Define[float64]("k").New(math.NaN()),
		"pass them to New":            quern.Define[int]("k", quern.Delay(time.Second)).New(1),
		"over the limit of 4 MiB":     raw.New(make([]byte, quern.MaxParamsBytes+1)),
		"over the limit of 8 KiB":     raw.New(nil, quern.Meta("k", strings.Repeat("x", quern.MaxMetaBytes))),
		"201 characters":              raw.New(nil, quern.Queue(strings.Repeat("队", 201))),
		"begins or ends with a space": raw.New(nil, quern.Queue("mail ")),
		"not UTF-8":                   raw.New(nil, quern.OnFailure("\xff")),
		"its own on-failure kind":     raw.New(nil, quern.OnFailure("k")),
		"max attempts is -1":          raw.New(nil, quern.MaxAttempts(-1)),
		"timeout is -1s":              raw.New(nil, quern.Timeout(-time.Second)),
		"under 136 years":             raw.New(nil, quern.Delay(math.MaxInt64)),
		"in the year 12000":           raw.New(nil, quern.At(time.Date(12000, 6, 1, 0, 0, 0, 0, time.UTC))),
	} {
		err := task.Validate()
		require.ErrorIs(t, err, quern.ErrInvalid, want)
		require.ErrorContains(t, err, want)
	}
	require.NoError(t, raw.New(make([]byte, quern.MaxParamsBytes), quern.Queue(strings.Repeat("队", 200))).Validate())
}
