"""PMML models applied to streams, files and stores."""
