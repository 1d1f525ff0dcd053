"""Other programs' bytes as Arrow tables: files, Prometheus, Alertmanager and remote write."""
