-- +goose Up
CREATE OR REPLACE SQL SECURITY INVOKER VIEW task_schedule_summary AS
SELECT name, cron, timezone, paused, IFNULL(tended_until > UTC_TIMESTAMP(6), FALSE) AS running,
       last_at AS last_run, next_at AS next_run, last_batch_id, last_error
FROM task_schedules;
