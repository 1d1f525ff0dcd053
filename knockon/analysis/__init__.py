"""Looking at the data and reshaping it: SQL, derived attributes, flows and charts. DuckDB does the work."""

from knockon.analysis.charts import CHART_KINDS, chart_figure
from knockon.analysis.sandbox import Answer, Sandbox

__all__ = ["CHART_KINDS", "Answer", "Sandbox", "chart_figure"]
