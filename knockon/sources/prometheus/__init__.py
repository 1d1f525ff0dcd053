"""Prometheus and Alertmanager: their history, the alerts that they send, and remote write."""
