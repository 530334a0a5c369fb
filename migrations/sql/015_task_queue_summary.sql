-- +goose Up
-- It counts exactly, so it reads the whole index.
CREATE OR REPLACE SQL SECURITY INVOKER VIEW task_queue_summary AS
SELECT queue,
       SUM(status = 'pending') AS pending, SUM(status = 'delayed') AS `delayed`, SUM(status = 'blocked') AS blocked,
       SUM(status = 'processing') AS processing, SUM(status = 'completed') AS completed,
       SUM(status = 'cancelled') AS cancelled, SUM(status = 'failed') AS failed, SUM(status = 'buried') AS buried,
       EXISTS (SELECT 1 FROM task_queue_settings AS settings
               WHERE settings.queue = job.queue AND paused AND (resume_at IS NULL OR resume_at > UTC_TIMESTAMP(6))) AS paused
FROM task_queue AS job
GROUP BY queue;
