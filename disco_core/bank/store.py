"""A bank's file. SQLite makes each change atomic, lets processes take turns, and appends without rewriting."""

import re
import secrets
import sqlite3
import unicodedata
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ..errors import DiscoError

VERSION = 2
PATIENCE_SECONDS = 60

_APPLICATION = int.from_bytes(b"DsCo", "big")
_NAME = re.compile(r"\w[\w -]{0,59}")
_TABLES = (
    "CREATE TABLE bank (code TEXT NOT NULL, previous_code TEXT, embedder TEXT)",
    # A face's stamp is random, so that a process can tell whether the rows it has read are still this file's.
    "CREATE TABLE faces (id INTEGER PRIMARY KEY, stamp BLOB NOT NULL DEFAULT (randomblob(8)),"
    " added TEXT NOT NULL DEFAULT (datetime('now', 'localtime')), picture BLOB NOT NULL, embedding BLOB NOT NULL)",
)
_SINCE_VERSION_1 = (
    "CREATE TABLE pictures (key BLOB PRIMARY KEY, name TEXT NOT NULL, delivery TEXT NOT NULL, thumbnail BLOB NOT NULL)",
    "CREATE INDEX faces_of_picture ON faces (picture)",
    f"PRAGMA user_version = {VERSION}",
)


def bank_file(folder: Path, name: str) -> Path:
    """Names differ in the same ways on every system, and the prefix avoids those that Windows reserves, like CON."""
    name = unicodedata.normalize("NFC", name.strip().lower())
    if not _NAME.fullmatch(name):
        raise DiscoError(f'A bank\'s name is 1 to 60 letters, digits, spaces, "-" and "_", which "{name}" is not.')
    return folder / f"bank-{name}.sqlite"


@contextmanager
def transaction(file: Path, create: bool = True) -> Iterator[sqlite3.Connection]:
    """Sole use of the bank, which is created if need be. It is closed afterwards, so Windows lets it be deleted."""
    if not create and not file.exists():
        raise DiscoError(f"There is no bank {file}.")
    with suppress(OSError):  # SQLite then says what is wrong
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(mode=0o600, exist_ok=False)  # face embeddings are biometric data
    try:
        with closing(sqlite3.connect(file, timeout=PATIENCE_SECONDS, isolation_level=None)) as database, database:
            database.execute("PRAGMA page_size = 16384")  # for a new file: the default page holds a single face
            database.execute("PRAGMA secure_delete = ON")
            database.execute("BEGIN IMMEDIATE")
            _prepare(database, file)
            yield database
    except sqlite3.DatabaseError as error:
        raise DiscoError(f"Cannot use the bank {file}: {error}.") from error
    except (UnicodeDecodeError, MemoryError) as error:  # how the driver reports some damage to the list of tables
        raise DiscoError(f"Cannot use the bank {file}: it is damaged, or too large for memory.") from error


def bind(database: sqlite3.Connection, embedder: str) -> None:
    """Tie an empty bank to this embedder, and refuse a bank that holds another's faces."""
    own, filled = database.execute("SELECT embedder, EXISTS (SELECT 1 FROM faces) FROM bank").fetchone()
    if own != embedder and filled:
        raise DiscoError(
            f"This bank holds faces measured with {own}, which cannot be compared with those of {embedder}. "
            "Load the face pack that it was made with, or give the bank another name."
        )
    if own != embedder:
        database.execute("UPDATE bank SET embedder = ?", [embedder])


def erase(file: Path) -> None:
    """Empty the bank for good. What it held is overwritten, and the file shrinks."""
    with transaction(file, create=False) as database:
        database.execute("DELETE FROM faces")
        database.execute("DELETE FROM pictures")
        change_code(database)
        database.commit()
        database.execute("VACUUM")


def clear(file: Path, code: str) -> None:
    """Erase the bank, given its own code. Only the error below tells that, so no shared workflow can hold it.

    The code then changes, so a workflow that still holds the old one clears nothing more.
    """
    with transaction(file) as database:
        own, previous = database.execute("SELECT code, previous_code FROM bank").fetchone()
        if code not in (own, previous):
            raise DiscoError(f"To clear this bank, type {own} into clear and run again. To keep it, leave clear empty.")
        database.execute("UPDATE bank SET previous_code = ?", [code])
    if code == own:
        erase(file)


def change_code(database: sqlite3.Connection) -> None:
    """This also tells other processes that faces which they have read may be gone."""
    database.execute("UPDATE bank SET code = ?", [_new_code()])


def _prepare(database: sqlite3.Connection, file: Path) -> None:
    if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
        for statement in (*_TABLES, f"PRAGMA application_id = {_APPLICATION}", "PRAGMA user_version = 1"):
            database.execute(statement)
        database.execute("INSERT INTO bank (code) VALUES (?)", [_new_code()])
    application, version = database.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
    if application != _APPLICATION:
        raise DiscoError(f"{file} is not an identity bank.")
    if version not in (1, VERSION):
        raise DiscoError(f"{file} has format {version}, and this version of DisCo reads format {VERSION}. Update it.")
    if not database.execute("SELECT 1 FROM bank").fetchone():
        raise sqlite3.DataError("its own record is missing")
    if version == 1:
        for statement in _SINCE_VERSION_1:
            database.execute(statement)
        with suppress(PermissionError):  # it is another user's
            file.chmod(0o600)


def _new_code() -> str:
    return secrets.token_hex(4)
