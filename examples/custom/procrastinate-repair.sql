-- It changes nothing if the job has moved on, if its worker has come back, or if the command comes twice.
WITH stalled AS MATERIALIZED (
    SELECT job.id FROM procrastinate_jobs job
    WHERE job.id = :'id' AND job.attempts = :'attempt' AND job.status = 'doing'
      AND NOT EXISTS (
          SELECT FROM procrastinate_workers worker
          WHERE worker.id = job.worker_id AND worker.last_heartbeat > now() - interval '30 seconds'
      )
    FOR UPDATE
)
SELECT CASE :'action'
    WHEN 'requeue' THEN procrastinate_retry_job_v2(id, now(), NULL, NULL, NULL)::text
    ELSE procrastinate_finish_job_v1(id, 'failed', false)::text
END
FROM stalled;
