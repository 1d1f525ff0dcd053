"""Other programs' bytes as Arrow tables: files, Prometheus, Alertmanager and remote write.

`files` gives a file's rows as they are. `event_reader` makes events of them, once `exports` or
`event_columns` has said which column is which, and `sample_reader` makes numbers. `shapes` has the schemas.
"""
