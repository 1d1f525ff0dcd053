"""Sentences, tables, figures, templates and styles, shared by commands, reports and the dashboard."""
