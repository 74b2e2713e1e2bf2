"""Which DXIL operations, overloads, passes and validation rules a run's tests reached."""

from pytest_dxil.features.coverage.summary import Summary, summarize

__all__ = ["Summary", "summarize"]
