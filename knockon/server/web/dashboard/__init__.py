"""The dashboard: pages that show what the API's operations answer, and whose buttons call the API."""
