"""What drifted over a span of the log, and what trueup did about it."""

from trueup.audit.history.recording import History, history_of
from trueup.audit.history.totals import report_of

__all__ = ["History", "history_of", "report_of"]
