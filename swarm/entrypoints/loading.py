"""Importing what is heavy, when it is needed."""

import gc
from importlib import import_module
from types import ModuleType


def load(name: str) -> ModuleType:
    """An import makes no garbage, and collecting during the SDK's takes a fifth of its time."""
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()
