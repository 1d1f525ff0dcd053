"""The super node: live scoring, the API and the dashboard.

`run` starts and stops it, and `node` joins its parts. Admin nodes' entries come over `links` and go down the
`pipeline`. Its nouns are `fleet`, `requests`, `rulebook`, `models`, `jobs` and `history`, kept in `state`.
`api` offers them over HTTP, behind `access`, and `dashboard` shows what `api` answers.
"""
