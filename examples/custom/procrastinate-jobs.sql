-- Every running job, and whether its worker has sent a heartbeat of late. With no rows it prints [].
SELECT coalesce(json_agg(running), '[]')
FROM (
    SELECT job.id, job.task_name, job.attempts, job.worker_id,
           coalesce(worker.last_heartbeat > now() - interval '30 seconds', false) AS worker_lives
    FROM procrastinate_jobs job LEFT JOIN procrastinate_workers worker ON worker.id = job.worker_id
    WHERE job.status = 'doing'
) running;
