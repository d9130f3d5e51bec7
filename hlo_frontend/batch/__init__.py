"""Converts many saved modules at once, so that no single file can stop the rest."""

from hlo_frontend.batch.report import FileReport, Report
from hlo_frontend.batch.run import convert

__all__ = ["FileReport", "Report", "convert"]
