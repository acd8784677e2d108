"""What can go wrong with the store, each in one line."""

import errno
import re

from clickhouse_connect.driver.exceptions import OperationalError

ALTER_UNDER_WAY = 517  # CANNOT_ASSIGN_ALTER
# ClickHouse's codes for faults of the moment: disk, network, load, replication.
_PASSING = {32, 74, 75, 76, 94, 159, 202, 203, 209, 210, 241, 243, 252, 394, 439, 1001}
_PASSING |= {198, 499, 500, 745}  # DNS, S3, Azure, an overloaded server
_PASSING |= {225, 242, 279, 285, 286, 319, 369, ALTER_UNDER_WAY, 519, 999}
_CAUSE = re.compile(r"DB::\w*Exception: (.*?)(?: \(version |Stack trace|$)", re.DOTALL)


class StoreError(Exception):
    """The store refused or failed. `code` is ClickHouse's, where it gave one."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class StoreUnavailable(StoreError):
    """The store cannot answer now; the same call may succeed later."""


class QueryOverMemory(StoreUnavailable):
    """One query passed its own memory limit, so only a smaller one can succeed."""


class DiskFull(StoreUnavailable):
    """A disk of this machine has no room, or a write to it failed."""


class FolderInUse(StoreError):
    """Another process has the data folder open."""


def translate(error: Exception) -> StoreError:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskFull(f"{error.strerror}. Make room, and try again.")
    code = getattr(error, "code", None)
    found = _CAUSE.search(str(error))
    cause = " ".join((found[1] if found else str(error)).split())[:500]
    unreachable = isinstance(error, OSError | OperationalError) or "HTTP status 5" in cause
    if code in _PASSING or (code is None and unreachable):
        # ClickHouse has one code for the query's limit and the server's.
        kind = QueryOverMemory if "query memory limit" in cause.lower() else StoreUnavailable
        return kind(f"ClickHouse is unavailable: {cause}", code)
    return StoreError(cause, code)
