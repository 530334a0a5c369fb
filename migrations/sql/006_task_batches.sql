-- +goose Up
-- One row a batch. Its jobs are counted from their rows, through task_batch_ranges. When it ends, the count of the
-- completed ones moves to this row, so that they can be pruned. It is looked at again from check_at on, once the job
-- straggler_id is no longer waiting or running.
CREATE TABLE IF NOT EXISTS task_batches (
  id                BIGINT NOT NULL AUTO_INCREMENT,
  name              VARCHAR(200) NOT NULL,
  status            ENUM('open', 'running', 'succeeded', 'failed', 'cancelled') NOT NULL,
  called_off        BOOLEAN NOT NULL DEFAULT FALSE,
  scheduled_at      DATETIME(6),
  created_at        DATETIME(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6)),
  finished_at       DATETIME(6),
  completed_earlier BIGINT NOT NULL DEFAULT 0,
  first_job_id      BIGINT NOT NULL DEFAULT 0,
  last_job_id       BIGINT NOT NULL DEFAULT 0,
  straggler_id      BIGINT NOT NULL DEFAULT 0,
  check_at          DATETIME(6),
  PRIMARY KEY (id),
  KEY by_check (check_at),
  KEY by_end (status, finished_at),
  KEY by_name (name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: batches of jobs';
