"""Who may see and do what: users, tokens, roles and projects, and the gate that applies them."""

from knockon.server.access.caller import Caller, Need, Refused, Role
from knockon.server.access.projects import Projects
from knockon.server.access.quota import Quota
from knockon.server.access.registry import ACCESS_FILE, Access

__all__ = ["ACCESS_FILE", "Access", "Caller", "Need", "Projects", "Quota", "Refused", "Role"]
