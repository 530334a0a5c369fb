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
		task := kind.New(encoded.Params)
		if encoded.Validate() == nil && task.Validate() == nil && store.RowBytes(&task) < maxPacket-1024 {
			return &task
		}
	}
	return nil
}
