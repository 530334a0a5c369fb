-- +goose Up
-- One row a job. Whatever a claim or a completion writes is NOT NULL and of fixed width, so rows never grow on the
-- hot path. A default may read only the columns above it.
CREATE TABLE IF NOT EXISTS task_queue (
  id              BIGINT NOT NULL AUTO_INCREMENT,
  queue           VARCHAR(200) NOT NULL DEFAULT 'default',
  kind            VARCHAR(200) NOT NULL DEFAULT (queue),
  priority        INT UNSIGNED NOT NULL DEFAULT 1024,
  delay_seconds   INT UNSIGNED NOT NULL DEFAULT 0,
  available_at    DATETIME(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6) + INTERVAL delay_seconds SECOND),
  order_key       VARCHAR(200),
  limit_key       VARCHAR(200),
  status          ENUM('pending', 'delayed', 'blocked', 'processing', 'completed', 'cancelled', 'failed', 'buried')
                  NOT NULL DEFAULT (IF(order_key IS NOT NULL, 'blocked',
                                    IF(available_at > UTC_TIMESTAMP(6), 'delayed',
                                    IF(limit_key IS NOT NULL, 'blocked', 'pending')))),
  params          MEDIUMTEXT,
  params_base64   BOOLEAN NOT NULL DEFAULT FALSE,
  attempts        INT UNSIGNED NOT NULL DEFAULT 0,
  max_attempts    INT UNSIGNED NOT NULL DEFAULT 0,
  timeout_seconds INT UNSIGNED NOT NULL DEFAULT 0,
  on_failure      VARCHAR(200),
  last_error      TEXT,
  created_at      DATETIME(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6)),
  updated_at      DATETIME(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6)),
  duration_ms     INT UNSIGNED NOT NULL DEFAULT 0,
  worker_id       BIGINT NOT NULL DEFAULT 0,
  claims          INT UNSIGNED NOT NULL DEFAULT 0,
  rescues         TINYINT UNSIGNED NOT NULL DEFAULT 0,
  batch_id        BIGINT,
  meta            TEXT,
  unique_key      VARCHAR(200),
  unique_until    DATETIME(6),
  max_running     INT UNSIGNED,
  start_every_us  BIGINT UNSIGNED,
  waits           BOOLEAN NOT NULL DEFAULT FALSE,
  awaited         BOOLEAN NOT NULL DEFAULT FALSE,
  -- The job's order key or limit key as a number: odd for the first sort and even for the second.
  gate            BIGINT AS (IF(order_key IS NULL AND limit_key IS NULL, NULL,
                    CAST(CONV(LEFT(SHA2(IFNULL(order_key, limit_key), 256), 15), 16, 10) AS SIGNED) * 2 + IF(order_key IS NULL, 2, 1)
                  )) VIRTUAL INVISIBLE,
  -- The order within a status and a queue: priority while pending (1); the gate at which it stands in line, or 0,
  -- while blocked (3); the due time while delayed (2); and otherwise the time of the last change.
  -- Times are microseconds since 1970.
  sort_key        BIGINT AS (IF(status = 1, priority, IFNULL(IF(status = 3, IF(waits AND order_key IS NULL, 0, gate),
                    TIMESTAMPDIFF(MICROSECOND, TIMESTAMP'1970-01-01 00:00:00', IF(status = 2, available_at, updated_at))), 0)
                  )) STORED INVISIBLE,
  PRIMARY KEY (id),
  -- Its pages empty from one end to the other, so InnoDB's attempts to merge those half empty would be wasted.
  KEY by_status (status, queue, sort_key, id) COMMENT 'MERGE_THRESHOLD=1',
  -- Outside strict mode the server would store an unknown status as the empty one (0).
  CONSTRAINT task_queue_known_status CHECK (status <> 0)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: jobs';
