"""Applying rules to predict the next event. Users know a prediction as a warning."""
