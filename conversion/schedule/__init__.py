"""The transform dialect at work: its interpreter, and a builder of its scripts."""

from conversion.schedule import handles, structured
from conversion.schedule.interpreter import DefiniteFailure, SilenceableFailure, apply_script
from conversion.schedule.script import Script

ACTION_MODULES = handles, structured
"""Importing these registers the actions of their ops."""

__all__ = ["DefiniteFailure", "Script", "SilenceableFailure", "apply_script"]
