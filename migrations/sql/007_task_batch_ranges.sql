-- +goose Up
-- One row a run of ids that are a batch's jobs. It spares task_queue an index on batch_id.
CREATE TABLE IF NOT EXISTS task_batch_ranges (
  batch_id BIGINT NOT NULL,
  first_id BIGINT NOT NULL,
  last_id  BIGINT NOT NULL,
  jobs     BIGINT NOT NULL,
  PRIMARY KEY (batch_id, first_id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: where each batch has its jobs';
