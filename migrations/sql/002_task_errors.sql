-- +goose Up
-- One row a failed attempt.
CREATE TABLE IF NOT EXISTS task_errors (
  job_id    BIGINT NOT NULL,
  claim     INT UNSIGNED NOT NULL,
  attempt   INT UNSIGNED NOT NULL,
  worker    VARCHAR(300) NOT NULL,
  failed_at DATETIME(6) NOT NULL,
  error     TEXT NOT NULL,
  PRIMARY KEY (job_id, claim)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: the error of each failed attempt';
