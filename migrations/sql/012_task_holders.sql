-- +goose Up
-- One row a job that its gate has let through. The job's row says whether it still counts.
CREATE TABLE IF NOT EXISTS task_holders (
  gate   BIGINT NOT NULL,
  job_id BIGINT NOT NULL,
  PRIMARY KEY (gate, job_id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: the holders of order keys and limit keys';
