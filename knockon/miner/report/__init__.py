"""Rules as people see them: one self-contained HTML report, whose views the dashboard shares."""

from knockon.miner.report.document import write_report

__all__ = ["write_report"]
