-- +goose Up
-- One row a tick of a schedule. Its jobs carry its id and lie between the two job ids, which spares task_queue an index.
CREATE TABLE IF NOT EXISTS task_batches (
  id           BIGINT NOT NULL AUTO_INCREMENT,
  name         VARCHAR(200) NOT NULL,
  scheduled_at DATETIME(6),
  jobs         BIGINT NOT NULL DEFAULT 0,
  first_job_id BIGINT NOT NULL DEFAULT 0,
  last_job_id  BIGINT NOT NULL DEFAULT 0,
  created_at   DATETIME(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6)),
  PRIMARY KEY (id),
  KEY by_age (created_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: batches of jobs';
