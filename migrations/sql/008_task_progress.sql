-- +goose Up
-- One row a job whose handler has reported something. checkpoint and result are JSON.
CREATE TABLE IF NOT EXISTS task_progress (
  job_id     BIGINT NOT NULL,
  done       BIGINT,
  total      BIGINT,
  touched_at DATETIME(6),
  checkpoint MEDIUMTEXT,
  result     MEDIUMTEXT,
  PRIMARY KEY (job_id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: progress, checkpoints and results';
