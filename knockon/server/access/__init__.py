"""Who may see and do what: users, tokens, roles and projects."""

from knockon.server.access.caller import Caller, Need, Role
from knockon.server.access.projects import Projects
from knockon.server.access.quota import Quota
from knockon.server.access.registry import Access
from knockon.server.access.tables import ACCESS_SCHEMA

__all__ = ["ACCESS_SCHEMA", "Access", "Caller", "Need", "Projects", "Quota", "Role"]
