"""Password hashing, off the event loop and one at a time, so that a flood of log-ins costs one core."""

import asyncio
import unicodedata
from concurrent.futures import ThreadPoolExecutor

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from knockon.core.errors import InputError

MIN_PASSWORD_LENGTH = 10
MAX_PASSWORD_LENGTH = 1024

_argon2id = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)  # OWASP's recommendation
_thread = ThreadPoolExecutor(1, thread_name_prefix="passwords")


async def hash_password(password: str) -> str:
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise InputError(f"a password has {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters")
    return await asyncio.wrap_future(_thread.submit(_argon2id.hash, _normal(password)))


async def password_matches(stored: str | None, password: str) -> bool:
    return await asyncio.wrap_future(_thread.submit(_matches, stored, _normal(password)))


def _matches(stored: str | None, password: str) -> bool:
    if stored is None:
        _argon2id.hash(password)  # An unknown name must take as long as a wrong password.
        return False
    try:
        return _argon2id.verify(stored, password)
    except VerificationError:
        return False


def _normal(password: str) -> str:
    """Keyboards differ in how they compose an accented letter."""
    return unicodedata.normalize("NFKC", password)
