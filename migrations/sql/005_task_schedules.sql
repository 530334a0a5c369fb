-- +goose Up
-- One row a schedule: its position, which commits together with each tick's jobs. What it enqueues is not stored;
-- definition is a hash of that, by which processes with an older or a newer version of the schedule tell.
CREATE TABLE IF NOT EXISTS task_schedules (
  name          VARCHAR(200) NOT NULL,
  cron          TEXT NOT NULL,
  timezone      VARCHAR(100) NOT NULL,
  paused        BOOLEAN NOT NULL DEFAULT FALSE,
  run_asked_at  DATETIME(6),
  next_at       DATETIME(6),
  last_at       DATETIME(6),
  last_batch_id BIGINT,
  last_error    TEXT,
  failures      INT UNSIGNED NOT NULL DEFAULT 0,
  retry_at      DATETIME(6),
  definition    VARCHAR(64) NOT NULL DEFAULT '',
  defined_at    DATETIME(6),
  tended_until  DATETIME(6),
  PRIMARY KEY (name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: schedules';
