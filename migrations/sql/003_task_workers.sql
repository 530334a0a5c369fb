-- +goose Up
-- One row a live process: its lease. queues and kinds are JSON arrays.
CREATE TABLE IF NOT EXISTS task_workers (
  id           BIGINT NOT NULL,
  host         VARCHAR(255) NOT NULL,
  pid          INT NOT NULL,
  version      VARCHAR(100) NOT NULL,
  queues       MEDIUMTEXT NOT NULL,
  kinds        MEDIUMTEXT NOT NULL,
  slots        INT UNSIGNED NOT NULL,
  lease_ms     INT UNSIGNED NOT NULL,
  started_at   DATETIME(6) NOT NULL,
  heartbeat_at DATETIME(6) NOT NULL,
  suspected_at DATETIME(6),
  PRIMARY KEY (id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: live workers';
