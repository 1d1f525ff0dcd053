"""Rules at work: warnings before a knock-on, incidents under their cause, and absences."""

from knockon.scoring.live.records import RuleRecord
from knockon.scoring.live.scorer import LiveScorer
from knockon.scoring.live.settings import LiveSettings
from knockon.scoring.live.update import Update

__all__ = ["LiveScorer", "LiveSettings", "RuleRecord", "Update"]
