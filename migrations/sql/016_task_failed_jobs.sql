-- +goose Up
CREATE OR REPLACE SQL SECURITY INVOKER VIEW task_failed_jobs AS
SELECT id, queue, kind, status, attempts, updated_at AS failed_at, last_error, params, batch_id
FROM task_queue
WHERE status IN ('failed', 'buried');
