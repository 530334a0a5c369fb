-- +goose Up
-- One row a change to a job that may let it, or another, go on. It commits with that change.
CREATE TABLE IF NOT EXISTS task_wakeups (
  id     BIGINT NOT NULL AUTO_INCREMENT,
  job_id BIGINT NOT NULL,
  PRIMARY KEY (id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: jobs for the admitter to look at';
