package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/outcome"
)

// Permanent wraps an error that no retry can mend. Returned from a handler, it fails the job at once.
// Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &outcome.Verdict{Err: err, Status: quern.Failed}
}

// RetryAfter wraps an error so that the next attempt comes after d instead of the backoff.
// It spends an attempt, and fails the job if that was the last.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = fmt.Errorf("the handler asked for a retry after %s", d)
	}
	return &outcome.Verdict{Err: err, Status: quern.Delayed, Delay: d}
}

// Release returns an error that puts the job back to run after d. It spends no attempt and records no error.
func Release(d time.Duration) error {
	return &outcome.Verdict{Err: fmt.Errorf("released for %s", d), Status: quern.Delayed, Delay: d, Free: true}
}

// Bury returns an error that sets the job aside until someone retries or deletes it.
// The reason becomes its last_error. OnFailure does not apply.
func Bury(reason string) error {
	return &outcome.Verdict{Err: errors.New(reason), Status: quern.Buried}
}
