-- +goose Up
-- One row a job whose handler has reported something. checkpoint and result are JSON.
-- The four counters are those of the beanstalkd protocol.
CREATE TABLE IF NOT EXISTS task_progress (
  job_id     BIGINT NOT NULL,
  done       BIGINT,
  total      BIGINT,
  touched_at DATETIME(6),
  timeouts   INT UNSIGNED NOT NULL DEFAULT 0,
  releases   INT UNSIGNED NOT NULL DEFAULT 0,
  buries     INT UNSIGNED NOT NULL DEFAULT 0,
  kicks      INT UNSIGNED NOT NULL DEFAULT 0,
  checkpoint MEDIUMTEXT,
  result     MEDIUMTEXT,
  PRIMARY KEY (job_id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: progress, checkpoints and results';
