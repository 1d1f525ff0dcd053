"""The way back in for someone who has the server's files but no password."""

from contextlib import closing
from pathlib import Path

from knockon.core.errors import InputError, did_you_mean
from knockon.core.folders import default_state
from knockon.core.settings import convert_settings
from knockon.database import open_sqlite
from knockon.server.access.projects import Name
from knockon.server.access.registry import Access
from knockon.server.access.tables import ACCESS_SCHEMA


def password_link(state: Path | None, name: str, make_administrator: bool) -> str:
    """The path of a one-time link. It works whether or not the server is running."""
    path = (state or default_state("server")) / ACCESS_SCHEMA.file
    if not path.is_file():
        raise InputError(f"{path} is not there: give --state the state folder of `knockon serve`")
    with closing(open_sqlite(path, ACCESS_SCHEMA)) as database:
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
