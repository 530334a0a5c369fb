-- A made-up shop, with something to show on every page of the dashboard.
SET @now = UTC_TIMESTAMP();
CREATE TABLE numbers AS WITH RECURSIVE up AS (SELECT 0 AS n UNION ALL SELECT n + 1 FROM up WHERE n < 999) SELECT n FROM up;

INSERT INTO task_workers (id, host, pid, version, queues, kinds, timeouts, slots, busy, lease_ms, started_at, heartbeat_at) VALUES
  (1, 'web-1', 4121, 'v1.4.0', '["default","mail","orders"]', '["cancel_order","charge","clear_hours","send_mail"]', '[60,60,60,60]', 20, 13, 9000000, @now - INTERVAL 3 DAY, @now),
  (2, 'batch-1', 977, 'v1.4.0', '["default","exports"]', '["export_orders"]', '[1800]', 4, 1, 9000000, @now - INTERVAL 5 HOUR, @now);

INSERT INTO task_queue (queue, kind, status, attempts, max_attempts, duration_ms, worker_id, order_key, waits, params) VALUES
  ('orders', 'charge', 'failed', 3, 3, 1240, 0, 'customer:4711', FALSE, '{"order":90210,"customer":4711,"amount":{"value":"49.90","currency":"EUR"}}'),
  ('mail', 'send_mail', 'blocked', 0, 0, 0, 0, NULL, TRUE, '{"to":"a@example.com","template":"receipt"}'),
  ('exports', 'export_orders', 'processing', 0, 0, 0, 2, NULL, FALSE, '{"month":"2026-12"}');
INSERT INTO task_edges (job_id, event, parent_id) VALUES (2, 'completed', 1);
INSERT INTO task_progress (job_id, done, total, checkpoint) VALUES (3, 61200, 98000, '{"after_order":61200}');
INSERT INTO task_errors SELECT 1, n, n, 'web-1:4121', @now - INTERVAL 9 - 3 * n MINUTE,
  'panic: runtime error: invalid memory address or nil pointer dereference\n\ngoroutine 51 [running]:\nshop/billing.charge(...)\n\t/src/billing/charge.go:42 +0x1c'
FROM numbers WHERE n BETWEEN 1 AND 3;
UPDATE task_queue SET last_error = (SELECT MAX(error) FROM task_errors) WHERE id = 1;

INSERT INTO task_queue (queue, kind, status, attempts, updated_at, last_error, params)
SELECT 'mail', 'send_mail', 'failed', 10, @now - INTERVAL n * 7 MINUTE,
       IF(n % 3, CONCAT('550 mailbox of user ', 20000 + n, ' is unavailable'), 'timed out after 1m0s'), CONCAT('{"to":"user', n, '@example.com","template":"welcome"}')
FROM numbers WHERE n < 6;
INSERT INTO task_queue (queue, kind, status, created_at, available_at, delay_seconds)
SELECT 'mail', 'send_mail', IF(n < 12, 'processing', IF(n < 154, 'pending', 'completed')), @now - INTERVAL 4 SECOND, @now - INTERVAL 4 SECOND, 0 FROM numbers;
INSERT INTO task_queue (queue, kind, status, delay_seconds) SELECT 'orders', 'cancel_order', IF(n < 318, 'delayed', 'completed'), 1800 FROM numbers;
INSERT INTO task_queue (id, kind, status, batch_id) SELECT 10000 + n, 'clear_hours', IF(n < 640, 'completed', 'pending'), 2 FROM numbers;
INSERT INTO task_queue_settings (queue, paused, max_running, start_every_us, keep_failed_seconds) VALUES ('mail', FALSE, 12, 10000, 2592000), ('reindex', TRUE, NULL, NULL, NULL);

INSERT INTO task_batches (id, name, status, completed_earlier, created_at, finished_at) VALUES
  (1, 'newsletter', 'failed', 19998, @now - INTERVAL 1 DAY, @now - INTERVAL 23 HOUR), (2, 'class-end', 'running', 0, @now - INTERVAL 1 MINUTE, NULL);
UPDATE task_queue SET batch_id = 1 WHERE id IN (4, 5);
INSERT INTO task_batch_ranges VALUES (1, 4, 5, 2), (2, 10000, 10999, 1000);
INSERT INTO task_schedules (name, cron, timezone, paused, last_at, next_at, tended_until) VALUES
  ('class-end', '0 3 * * *', 'Asia/Shanghai', FALSE, @now - INTERVAL 1 MINUTE, @now + INTERVAL 1439 MINUTE, @now + INTERVAL 1 HOUR),
  ('newsletter', '0 9 * * mon', 'Europe/Berlin', TRUE, @now - INTERVAL 1 DAY, @now + INTERVAL 6 DAY, @now + INTERVAL 1 HOUR);

INSERT INTO task_history
SELECT 60, @now - INTERVAL SECOND(@now) + 60 * n SECOND, queue, done, IF(n BETWEEN 14 AND 20, 30 - ABS(n - 17) * 8, CRC32(n) % 9 DIV 6), 0,
       done * (90000 + CRC32(n * 3) % 30000 + IF(n BETWEEN 14 AND 20, 150000, 0))
FROM (SELECT n, queue, ROUND(size * (3 + SIN(n / 7) + CRC32(CONCAT(n, queue)) % 100 / 100)) AS done
      FROM numbers, (SELECT 'mail' AS queue, 420 AS size UNION SELECT 'orders', 95 UNION SELECT 'default', 30) AS queues WHERE n < 60) AS minutes;
