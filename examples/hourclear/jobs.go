package main

import (
	"context"

	"github.com/jmoiron/sqlx"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/scheduler"
	"github.com/quern-queue/quern/worker"
)

type member struct {
	ID int64 `json:"vendor_member_id"`
}

var (
	reportFailure = quern.Define[quern.Failure]("report_failure", quern.Queue("hourClear"))
	clearHours    = quern.Define[member]("clear_hours",
		quern.Queue("hourClear"), quern.MaxAttempts(3), quern.OnFailure(reportFailure.Name()))
)

// expiredBefore selects the members whose course is still open although it ended before some time.
const expiredBefore = `SELECT vendor_member_id FROM vendor_member WHERE is_del = 0 AND goods_status <> 1 AND student_expire_time < `

var nightly = scheduler.Schedule{
	Name:     "class-end",
	Cron:     "0 3 * * *",
	Timezone: "Asia/Shanghai",
	Task:     clearHours.New(member{}),
	ForEach:  expiredBefore + ":scheduled_at",
}

func register(w *worker.Worker) {
	worker.HandleTx(w, clearHours, func(ctx context.Context, tx *sqlx.Tx, job *worker.Job[member]) error {
		// This checks again, because the member may have renewed since the job was enqueued.
		_, err := tx.ExecContext(ctx, `
			UPDATE vendor_member SET student_remain_hours = 0, goods_status = 1
			WHERE vendor_member_id = ? AND is_del = 0 AND student_expire_time < NOW()`, job.Params.ID)
		return err
	})
	worker.HandleTx(w, reportFailure, func(ctx context.Context, tx *sqlx.Tx, job *worker.Job[quern.Failure]) error {
		failed, err := clearHours.Decode(quern.Raw(job.Params.Params))
		if err != nil {
			return worker.Permanent(err)
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO clear_failure (job_id, vendor_member_id, error) VALUES (?, ?, ?)`,
			job.Params.ID, failed.ID, job.Params.Error)
		return err
	})
}
