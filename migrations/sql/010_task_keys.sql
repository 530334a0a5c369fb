-- +goose Up
-- One row a unique key: UNHEX(SHA2(CONCAT(SHA2(kind, 256), unique_key), 256)), and the last job that took it.
-- That job's row says whether it still holds the key.
CREATE TABLE IF NOT EXISTS task_keys (
  id     BINARY(32) NOT NULL,
  job_id BIGINT NOT NULL DEFAULT 0,
  PRIMARY KEY (id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: unique keys';
