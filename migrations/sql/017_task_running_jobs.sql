-- +goose Up
CREATE OR REPLACE SQL SECURITY INVOKER VIEW task_running_jobs AS
SELECT job.id, job.queue, job.kind, job.attempts + 1 AS attempt,
       TIMESTAMPDIFF(SECOND, job.updated_at, UTC_TIMESTAMP(6)) AS running_seconds,
       progress.done, progress.total, worker.host, worker.pid, worker.heartbeat_at, job.params
FROM task_queue AS job
LEFT JOIN task_workers AS worker ON worker.id = job.worker_id
LEFT JOIN task_progress AS progress ON progress.job_id = job.id
WHERE job.status = 'processing';
