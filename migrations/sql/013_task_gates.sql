-- +goose Up
-- One row a gate that depends on the clock. The row with id 0 is locked by whichever process is admitting jobs.
CREATE TABLE IF NOT EXISTS task_gates (
  id            BIGINT NOT NULL,
  next_start_at DATETIME(6),
  wake_at       DATETIME(6),
  PRIMARY KEY (id),
  KEY by_wake (wake_at, next_start_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: the clocks of rate limits';
