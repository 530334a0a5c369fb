package worker

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"unicode/utf8"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
)

var failureEncoding = quern.Define[quern.Failure]("failure")

// withoutKeys keeps a report from being dropped as a duplicate, and the commit that fails a job from waiting for a key.
func withoutKeys(t *quern.Task) {
	t.UniqueKey, t.UniqueFor, t.Debounce = "", 0, 0
	if t.KeyField != "" { // a field of the kind's usual params
		t.OrderKey, t.LimitKey, t.Limits, t.KeyField = "", "", quern.Limits{}, ""
	}
}

// followUp returns the task of the on-failure kind for a job that has failed, or nil if there can be none.
// It must go in the commit that fails the job, so it leaves out params that would make it too large to insert.
func followUp(kind quern.Kind[quern.Raw], job *quern.Job, result store.Result, maxPacket int) *quern.Task {
	failure := quern.Failure{ID: job.ID, Kind: job.Kind, Queue: job.Queue, Attempts: job.Attempts, Error: result.Error}
	if result.Attempt == 0 {
		failure.Attempts-- // this one was never made
	}
	bare := failure
	switch params := bytes.TrimSpace(job.Params); {
	case len(job.Params) == 0:
	case !utf8.Valid(job.Params):
		failure.Params, _ = json.Marshal(base64.StdEncoding.EncodeToString(job.Params)) // a string always encodes
		failure.ParamsBase64 = true
	case json.Valid(params):
		failure.Params = params
	default:
		failure.Params, _ = json.Marshal(string(job.Params))
	}
	for _, candidate := range []quern.Failure{failure, bare} {
		encoded := failureEncoding.New(candidate)
		task := kind.New(encoded.Params, withoutKeys)
		if encoded.Validate() == nil && task.Validate() == nil && store.RowBytes(&task) < maxPacket-1024 {
			return &task
		}
	}
	return nil
}
