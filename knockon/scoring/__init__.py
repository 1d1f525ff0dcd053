"""Rules at work: warnings before a knock-on, incidents under their cause, and absences."""

from knockon.scoring.predictions.records import RuleRecord
from knockon.scoring.scorer import LiveScorer
from knockon.scoring.settings import LiveSettings
from knockon.scoring.update import Update

__all__ = ["LiveScorer", "LiveSettings", "RuleRecord", "Update"]
