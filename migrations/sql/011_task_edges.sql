-- +goose Up
-- One row a thing that a job waits for, or did. parent_id is a job's id, or for the last two events a batch's.
CREATE TABLE IF NOT EXISTS task_edges (
  job_id    BIGINT NOT NULL,
  event     ENUM('completed', 'stopped', 'batch_finished', 'batch_succeeded') NOT NULL,
  parent_id BIGINT NOT NULL,
  met       BOOLEAN NOT NULL DEFAULT FALSE,
  PRIMARY KEY (job_id, event, parent_id),
  KEY by_job (job_id, met),
  KEY by_parent (parent_id, met)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: what jobs wait for';
