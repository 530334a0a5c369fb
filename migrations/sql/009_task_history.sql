-- +goose Up
-- What workers did in each queue, in the minute (span 60) or the hour (3600) from started_at.
CREATE TABLE IF NOT EXISTS task_history (
  span        SMALLINT NOT NULL,
  started_at  DATETIME NOT NULL,
  queue       VARCHAR(200) NOT NULL,
  completed   BIGINT NOT NULL,
  errors      BIGINT NOT NULL,
  failed      BIGINT NOT NULL,
  duration_us BIGINT NOT NULL,
  PRIMARY KEY (span, started_at, queue)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: throughput by the minute and the hour';
