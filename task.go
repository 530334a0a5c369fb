package quern

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"
)

// Task is a job that has not been enqueued yet. Make one with [Kind.New].
// The fields are exported for middleware; the [Option] of the same name explains each.
type Task struct {
	Kind        string
	Queue       string
	Params      Raw
	Priority    uint32
	Delay       time.Duration
	At          time.Time
	MaxAttempts int           // 0 leaves it to the handler
	Timeout     time.Duration // 0 leaves it to the handler
	OnFailure   string        // "" leaves it to the handler
	Meta        map[string]string

	UniqueKey string
	UniqueFor time.Duration
	Debounce  time.Duration
	OrderKey  string
	LimitKey  string
	Limits    Limits // of LimitKey
	KeyField  string

	BatchID    int64 // from InBatch; 0 is none
	After      []int64
	Step       string
	AfterSteps []string

	err error
}

// longest is the longest delay or timeout: the columns hold 32 bits of seconds.
const longest = math.MaxUint32 * time.Second

func (t Task) with(options []Option) Task {
	for _, option := range options {
		option(&t)
	}
	return t
}

// Validate returns the reason, wrapping [ErrInvalid], for which the task would be refused, or nil.
func (t Task) Validate() error {
	if err := t.fault(); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}

func (t *Task) fault() error {
	metaBytes := 0
	for key, value := range t.Meta {
		metaBytes += len(key) + len(value)
	}
	switch {
	case t.err != nil:
		return t.err
	case len(t.Params) > MaxParamsBytes:
		return fmt.Errorf("params are %d bytes, over the limit of 4 MiB: store the data elsewhere and enqueue a reference to it", len(t.Params))
	case metaBytes > MaxMetaBytes:
		return fmt.Errorf("meta is %d bytes, over the limit of 8 KiB: move it into the params", metaBytes)
	case t.MaxAttempts < 0 || t.MaxAttempts > math.MaxInt32:
		return fmt.Errorf("max attempts is %d: it must be from 0 (the handler's) to %d", t.MaxAttempts, math.MaxInt32)
	case t.Timeout < 0 || t.Timeout > longest:
		return fmt.Errorf("timeout is %s: it must be from 0 (the handler's) to 136 years", t.Timeout)
	case t.Delay > longest:
		return fmt.Errorf("delay is %s: it must be under 136 years", t.Delay)
	case !t.At.IsZero() && (t.At.UTC().Year() < 1970 || t.At.UTC().Year() > 9998):
		return fmt.Errorf("the time to run is in the year %d: it must be from 1970 to 9998", t.At.UTC().Year())
	}
	if err := ValidateName(t.Kind); err != nil {
		return fmt.Errorf("kind: %w", err)
	}
	if err := ValidateName(t.Queue); err != nil {
		return fmt.Errorf("queue: %w", err)
	}
	if err := t.flowFault(); err != nil {
		return err
	}
	if t.OnFailure == "" {
		return nil
	}
	if t.OnFailure == t.Kind {
		return fmt.Errorf("kind %q is its own on-failure kind, so it could fail for ever: name another", t.Kind)
	}
	if err := ValidateName(t.OnFailure); err != nil {
		return fmt.Errorf("on-failure kind: %w", err)
	}
	return nil
}

// ValidateName returns the reason for which name cannot be the name of a queue or a kind, or nil.
func ValidateName(name string) error {
	switch length := utf8.RuneCountInString(name); {
	case length == 0:
		return errors.New("the name is empty")
	case length > MaxNameLength:
		return fmt.Errorf("the name has %d characters, over the limit of %d", length, MaxNameLength)
	case !utf8.ValidString(name):
		return fmt.Errorf("the name %q is not UTF-8", name)
	case strings.TrimSpace(name) != name:
		return fmt.Errorf("the name %q begins or ends with a space: remove it", name)
	}
	return nil
}
