-- +goose Up
-- One row a queue that differs from the defaults. A NULL retention means 7 days for keep_seconds (completed and
-- cancelled jobs) and for ever for keep_failed_seconds (failed and buried jobs). A NULL limit is none.
CREATE TABLE IF NOT EXISTS task_queue_settings (
  queue               VARCHAR(200) NOT NULL,
  paused              BOOLEAN NOT NULL DEFAULT FALSE,
  resume_at           DATETIME(6),
  keep_seconds        INT UNSIGNED,
  keep_failed_seconds INT UNSIGNED,
  max_running         INT UNSIGNED,
  start_every_us      BIGINT UNSIGNED,
  next_start_at       DATETIME(6),
  PRIMARY KEY (queue)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: pauses, retention and limits';
