"""HTTP: the API's routes and the dashboard's pages. Nothing outside this folder knows a status code."""
