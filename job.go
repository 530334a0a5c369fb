package quern

import (
	"encoding/json"
	"time"
)

// Job is a row of task_queue as its handler sees it.
type Job struct {
	ID          int64
	Kind        string
	Queue       string
	Params      Raw
	Priority    uint32
	Attempts    int // counts the attempt that is running, so it is 1 the first time
	MaxAttempts int
	Timeout     time.Duration
	AvailableAt time.Time // when the job became due, in UTC
	Rescues     int       // how often in a row its worker has died, or lost its connection, while holding it
	BatchID     int64     // 0 if it is in no batch
	Meta        map[string]string
}

// Progress is how far a job's handler says that it has come.
type Progress struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"` // 0 if it is not known
}

// Parent is a job that another has waited for.
type Parent struct {
	ID     int64
	Kind   string
	Result json.RawMessage // what its handler stored, or nil
}

// Status is the value of a job's column status.
type Status string

// The statuses of a job.
const (
	Pending    Status = "pending"    // ready; taken in order of priority, then id
	Delayed    Status = "delayed"    // waits for available_at
	Blocked    Status = "blocked"    // waits for another job or a key
	Processing Status = "processing" // held by one worker
	Completed  Status = "completed"  // done; pruned after the queue's retention
	Cancelled  Status = "cancelled"  // called off; pruned likewise
	Failed     Status = "failed"     // out of attempts, or a permanent error; kept
	Buried     Status = "buried"     // set aside on purpose; kept
)

// Statuses lists every status, in the order of a job's life.
func Statuses() []Status {
	return []Status{Pending, Delayed, Blocked, Processing, Completed, Cancelled, Failed, Buried}
}

// Finished reports whether a job of this status stays as it is until someone steps in.
func (s Status) Finished() bool {
	return s == Completed || s == Cancelled || s == Failed || s == Buried
}

// Failure is the params of a job that [OnFailure] enqueues. It describes the job that failed.
type Failure struct {
	ID       int64  `json:"id"`
	Kind     string `json:"kind"`
	Queue    string `json:"queue"`
	Attempts int    `json:"attempts"`
	Error    string `json:"error"`

	// Params holds the failed job's params: as they are if they are JSON, and otherwise as a JSON string.
	// It is null if they are too large to fit in another job; the failed row still has them.
	Params json.RawMessage `json:"params"`

	// ParamsBase64 marks a string in Params as the base64 of bytes that are not UTF-8.
	ParamsBase64 bool `json:"params_base64,omitempty"`
}
