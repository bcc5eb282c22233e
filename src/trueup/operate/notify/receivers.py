"""Slack, PagerDuty, webhooks and the rest, through Apprise. Their URLs are secrets, so nothing here quotes one."""

import logging
import re
from hashlib import sha256
from typing import Any

from trueup.errors import TrueupError
from trueup.operate.notify.wording import Message

_HELP = "see the guide to notifying for their form; a webhook is json://HOST/PATH, or jsons:// for HTTPS"


class Receiver:
    def __init__(self, number: int, url: str) -> None:
        try:
            import apprise
        except ImportError:
            raise TrueupError("notify needs Apprise: pip install 'trueup[notify]'") from None
        # Apprise's log quotes parts of URLs.
        logging.getLogger("apprise").propagate = False
        # A redirect turns a POST into a GET, whose success would pass for a delivery.
        asset = apprise.AppriseAsset(
            app_id="trueup", http_redirects=False, image_url_mask="", image_url_logo=""
        )
        self._service: Any = apprise.Apprise.instantiate(url, asset)
        self._apprise = apprise.Apprise(asset=asset)
        if self._service is None or not self._service.enabled or not self._apprise.add(self._service):
            raise TrueupError(f"URL {number} is not one that Apprise can use: {_HELP}")
        self.key = sha256(url.encode(errors="replace")).hexdigest()
        self.name = f"URL {number} ({self._service.service_name})"
        self._sets_dedup = getattr(self._service, "dedup", "") is None

    def send(self, message: Message) -> str | None:
        """It blocks. Returns why the message is not known to have arrived, or None."""
        # These let PagerDuty, and a webhook that cares to, drop a repeat.
        if self._sets_dedup:
            self._service.dedup = message.id
        if isinstance(getattr(self._service, "headers", None), dict):
            self._service.headers["Idempotency-Key"] = message.id
        said: list[str] = []
        if self._apprise.notify(
            message.body,
            message.title,
            "warning",
            body_format="text",
            log_callback=lambda entry, _: said.append(entry.message),
            log_level=logging.WARNING,
        ):
            return None
        if status := re.search(r"error=(\d{3})\b", " ".join(said)):
            return f"it answered with HTTP status {status[1]}"
        return "it could not be reached, did not answer in time, or refused"
