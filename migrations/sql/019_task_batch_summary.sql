-- +goose Up
-- A job that was deleted before it completed counts as cancelled.
CREATE OR REPLACE SQL SECURITY INVOKER VIEW task_batch_summary AS
SELECT id, name, status, jobs, unfinished, completed, failed, jobs - unfinished - completed - failed AS cancelled,
       scheduled_at, created_at, finished_at
FROM (
  SELECT batch.id, batch.name, batch.status, batch.scheduled_at, batch.created_at, batch.finished_at,
         completed_earlier + (SELECT IFNULL(SUM(jobs), 0) FROM task_batch_ranges WHERE batch_id = batch.id) AS jobs,
         IFNULL(SUM(job.status IN ('pending', 'delayed', 'blocked', 'processing')), 0) AS unfinished,
         completed_earlier + IFNULL(SUM(job.status = 'completed'), 0) AS completed,
         IFNULL(SUM(job.status IN ('failed', 'buried')), 0) AS failed
  FROM task_batches AS batch
  LEFT JOIN task_batch_ranges AS ids ON ids.batch_id = batch.id
  LEFT JOIN task_queue AS job FORCE INDEX (PRIMARY) ON job.id BETWEEN ids.first_id AND ids.last_id AND job.batch_id = batch.id
  GROUP BY batch.id, batch.name, batch.status, batch.scheduled_at, batch.created_at, batch.finished_at, completed_earlier
) AS counted;
