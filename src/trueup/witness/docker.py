"""Asks Docker for the labels of the containers that the cgroups show."""

import http.client
import os
import socket
from collections.abc import Mapping
from contextlib import closing
from urllib.parse import urlencode

import orjson

from trueup.witness.table import Container

_TIMEOUT = 5.0


class Docker:
    """Labels never change, and Docker knows a container before it runs. So each is asked about once."""

    def __init__(self) -> None:
        self._address = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
        self._answers: dict[str, Container | None] = {}

    def describe(self, running: Mapping[str, bool]) -> tuple[dict[str, Container | None], list[str]]:
        """Takes whether each container's cgroup is named as Docker's are. Gives `Table.containers`, and errors."""
        self._answers = {each: answer for each, answer in self._answers.items() if each in running}
        unanswered, errors = [], []
        if new := [each for each in running if each not in self._answers]:
            try:
                self._answers |= dict.fromkeys(new) | self._ask(new)
            except (OSError, http.client.HTTPException, ValueError, KeyError, TypeError) as error:
                no_docker = isinstance(error, FileNotFoundError)
                if unanswered := [each for each in new if running[each] or not no_docker]:
                    errors.append(
                        f"cannot ask Docker at {self._address}: {getattr(error, 'strerror', None) or error}"
                    )
        return {each: answer for each, answer in self._answers.items() if answer} | dict.fromkeys(
            unanswered
        ), errors

    def _ask(self, ids: list[str]) -> dict[str, Container]:
        if not self._address.startswith("unix://"):
            raise ValueError("DOCKER_HOST must name this node's own socket, as unix://PATH")
        with closing(http.client.HTTPConnection("docker")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(_TIMEOUT)
            connection.sock.connect(self._address.removeprefix("unix://"))
            query = urlencode({"all": 1, "filters": orjson.dumps({"id": ids})})
            connection.request("GET", f"/containers/json?{query}")
            response = connection.getresponse()
            if response.status != 200:
                raise ValueError(f"it answered {response.status} {response.reason}")
            return {
                each["Id"]: Container(min(each["Names"] or [""], key=len).lstrip("/"), each["Labels"] or {})
                for each in orjson.loads(response.read())
            }
