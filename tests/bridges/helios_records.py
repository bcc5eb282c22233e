from tests.bridges.replays import SECRET, START

WEB, OLD = "web:2:beef", "web:1:cafe"


def job(job_id):
    return {"id": job_id, "image": "web", "env": {"TOKEN": SECRET}}


def task_status(job_id, goal, state):
    return {"job": job(job_id), "goal": goal, "state": state, "containerId": "c1", "env": {"TOKEN": SECRET}}


def status(second, goal, state, job_id=WEB, host="one"):
    return {"host": host, "timestamp": (START + second) * 1000, "status": task_status(job_id, goal, state)}


def group(second, job_id=WEB, event="Finished", success=1):
    selectors = [
        {"label": "role", "operator": "EQUALS", "operand": "web"},
        {"label": "site", "operator": "NOT_IN", "operand": ["lab", "test"]},
    ]
    definition = {
        "name": "front",
        "jobId": job_id,
        "hostSelectors": selectors,
        "rolloutOptions": {"token": SECRET},
    }
    return {
        "eventType": f"rollingUpdate{event}",
        "timestamp": (START + second) * 1000,
        "deploymentGroup": definition,
    } | ({} if event == "Started" else {"success": success})


def hosts(second, site="east", running=(), state="UP"):
    host = {"status": state, "labels": {"role": "web", "site": site}, "environment": {"TOKEN": SECRET}}
    host["jobs"] = {job_id: {"job": job_id, "goal": "START"} for job_id in running}
    host["statuses"] = {job_id: task_status(job_id, "START", "RUNNING") for job_id in running}
    return {"one": host, "time": START + second}
