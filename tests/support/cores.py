"""Runs each test on the cores that it is for. Compiled code ignores a patch in silence, so here a patch of it fails."""

import sys
from importlib.machinery import ExtensionFileLoader
from unittest import mock

import _pytest.monkeypatch
import pytest

from trueup import compiled

IS_COMPILED = compiled.why_plain() is None
ON_BOTH_CORES = ("tests/core/", "tests/released/")
ADVICE = "the compiled core would ignore this patch: mark the test with @pytest.mark.patches_core"


def is_compiled(target):
    """A module, or a class or function of one."""
    name = getattr(target, "__module__", None) or getattr(target, "__name__", "")
    loader = getattr(getattr(sys.modules.get(name), "__spec__", None), "loader", None)
    return str(name).startswith("trueup.") and isinstance(loader, ExtensionFileLoader)


def refuse_if_compiled(target):
    if is_compiled(target):
        pytest.fail(ADVICE)


def pytest_configure(config):
    set_attribute, get_original = pytest.MonkeyPatch.setattr, mock._patch.get_original

    def guarded_setattr(self, target, *rest, **options):
        named = isinstance(target, str)
        refuse_if_compiled(_pytest.monkeypatch.derive_importpath(target, False)[1] if named else target)
        return set_attribute(self, target, *rest, **options)

    def guarded_get_original(self):
        refuse_if_compiled(self.getter())
        return get_original(self)

    guards = pytest.MonkeyPatch()
    config.add_cleanup(guards.undo)
    guards.setattr(mock._patch, "get_original", guarded_get_original)
    guards.setattr(pytest.MonkeyPatch, "setattr", guarded_setattr)


def pytest_report_header():
    return f"trueup's core: {'compiled' if IS_COMPILED else 'plain'}"


def pytest_itemcollected(item):
    if item.nodeid.startswith(ON_BOTH_CORES) or item.get_closest_marker("patches_core"):
        item.add_marker("plain_too")


def pytest_collection_modifyitems(config, items):
    if IS_COMPILED:
        config.hook.pytest_deselected(
            items=[item for item in items if item.get_closest_marker("patches_core")]
        )
        items[:] = [item for item in items if not item.get_closest_marker("patches_core")]
