"""The story of a command, a task or a job."""

from trueup.audit.explain.sources import explain, explain_events
from trueup.audit.explain.story import CommandStory, Step, Story, Try

__all__ = ["CommandStory", "Step", "Story", "Try", "explain", "explain_events"]
