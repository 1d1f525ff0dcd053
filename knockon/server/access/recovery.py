"""The way back in for someone who can reach the server's database but has no password."""

from knockon.core.errors import InputError, did_you_mean
from knockon.core.settings import convert_settings
from knockon.database import Database
from knockon.server.access.projects import Name
from knockon.server.access.registry import Access


def password_link(database: Database, name: str, make_administrator: bool) -> str:
    """The path of a one-time link. It works whether or not the server is running."""
    access = Access(database)
    known = [user.name for user in access.users.all()]
    exists = name.lower() in map(str.lower, known)
    if make_administrator:
        grant = access.users.change if exists else access.users.add
        grant(convert_settings(name, Name, "the name"), "administrator", None)
    elif not exists:
        hint = did_you_mean(name, known) if known else "--administrator makes one"
        raise InputError(f"there is no user {name!r}; {hint}")
    return access.users.new_link(name)
