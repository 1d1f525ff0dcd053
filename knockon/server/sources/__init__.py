"""Data from a Prometheus shop: Alertmanager's webhook as events, and remote write as samples."""
