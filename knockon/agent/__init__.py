"""The worker node: collect, detect, filter, spool and send."""
