"""The super node: live scoring, the API and the dashboard."""
