"""The super node: services that know no HTTP, and `web`, which offers them as an API and a dashboard.

`run` starts and stops a server, `election` decides which of several is active, and `node` joins the active
one's services. Admin nodes' records come over `links` and go down the `pipeline`. `access` decides who sees
what. `databases` says where all of it is stored.
"""
