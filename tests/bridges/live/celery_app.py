"""A Celery application with the guide's settings. A task notes each start and end, and lasts until it is let go."""

import os
import time
from pathlib import Path

from celery import Celery

app = Celery("shop", broker=os.environ["BROKER"])
exec(Path("guide.py").read_text())
app.conf.broker_transport_options["global_keyprefix"] = "shop:"
if os.environ["PICKLE"]:
    app.conf.accept_content = {"json", "pickle"}
app.conf.broker_connection_max_retries = None


def note(name, what):
    with open(f"{name}.notes", "a") as notes:
        print(what, file=notes)


@app.task(name="work", bind=True)
def work(self, name, secret, retry_in=None):
    note(name, "start")
    if retry_in is not None and not self.request.retries:
        raise self.retry(countdown=retry_in)
    while not Path(f"{name}.go").exists():
        time.sleep(0.05)
    note(name, f"end {secret}")


@app.task(name="early", acks_late=False)
def early(name, secret):
    work.run(name, secret)


@app.task(name="limited", rate_limit="1/h")
def limited(name, secret):
    note(name, "start")
