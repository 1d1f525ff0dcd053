"""Prometheus and Alertmanager: alert history, the webhook and remote write."""
