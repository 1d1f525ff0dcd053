"""The Delta tables, and users' files read into the same Arrow shapes."""
