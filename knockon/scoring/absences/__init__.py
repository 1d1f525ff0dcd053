"""Noticing what did not come: a scheduled event, a heartbeat or a rule's consequent."""
