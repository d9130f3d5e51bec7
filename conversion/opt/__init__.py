"""Runs passes on text, with the conventions of `mlir-opt`."""

from conversion.opt.driver import opt
from conversion.opt.pipelines import describe_passes, parse_pipeline

__all__ = ["describe_passes", "opt", "parse_pipeline"]
