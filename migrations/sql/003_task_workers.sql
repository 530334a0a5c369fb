-- +goose Up
-- One row a live process: its lease. queues, kinds and timeouts (the seconds for each kind) are JSON arrays.
-- A protocol server has no kinds, and takes any. Setting restart makes a worker finish its jobs and exit.
CREATE TABLE IF NOT EXISTS task_workers (
  id           BIGINT NOT NULL,
  host         VARCHAR(255) NOT NULL,
  pid          INT NOT NULL,
  version      VARCHAR(100) NOT NULL,
  queues       MEDIUMTEXT NOT NULL,
  kinds        MEDIUMTEXT NOT NULL,
  timeouts     MEDIUMTEXT NOT NULL DEFAULT ('[]'),
  slots        INT UNSIGNED NOT NULL,
  busy         INT UNSIGNED NOT NULL DEFAULT 0,
  restart      BOOLEAN NOT NULL DEFAULT FALSE,
  lease_ms     INT UNSIGNED NOT NULL,
  started_at   DATETIME(6) NOT NULL,
  heartbeat_at DATETIME(6) NOT NULL,
  suspected_at DATETIME(6),
  PRIMARY KEY (id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: live workers';
