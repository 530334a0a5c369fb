-- +goose Up
-- One row a change that may let blocked jobs go on, committed with it: JSON arrays of the jobs whose edges, and of the
-- gates whose lines, are to be looked at. size is their lengths together.
CREATE TABLE IF NOT EXISTS task_wakeups (
  id    BIGINT NOT NULL AUTO_INCREMENT,
  size  INT NOT NULL,
  jobs  TEXT NOT NULL,
  gates TEXT NOT NULL,
  PRIMARY KEY (id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: work for the admitter';
