"""The coordinator's address: `[tls://][user:password@]host:port,host:port[/path][?ca=FILE&cert=FILE&key=FILE]`."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

_ADDRESS = re.compile(r"(?:(\w+)://)?(?:([^:]+):(.+)@)?([^/?@]+?)(/\w[\w./-]*?)?/?(?:\?([^@]*))?", re.ASCII | re.DOTALL)
_SERVER = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\])(?::(\d+))?", re.ASCII)
_FILES = ("ca", "cert", "key")


@dataclass(frozen=True)
class Address:
    hosts: str
    folder: str = "/tracegrade"
    login: str = field(default="", repr=False)
    """`user:password`"""
    has_tls: bool = False
    ca: str | None = None
    cert: str | None = None
    key: str | None = None


def parse_address(value: Any) -> Address | None:
    """No error repeats the text, which may hold a password."""
    if value is None or isinstance(value, Address):
        return value
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    found = _ADDRESS.fullmatch(text.strip())
    scheme, user, password, hosts, folder, query = found.groups("") if found else [""] * 6
    servers = re.findall(r"[^,\s]+", hosts)
    are_servers = all((each := _SERVER.fullmatch(server)) and 0 < int(each[1] or 1) < 2**16 for server in servers)
    if not (servers and are_servers and re.fullmatch(r"(/\w[\w.-]*)*", folder)) or scheme.lower() not in ("", "tls"):
        raise ValueError("expected host:port, or in full tls://user:password@host:port,host:port/path")
    files = {}
    for name, _, file in (each.partition("=") for each in query.split("&") if each):
        if name.lower() not in _FILES or not scheme:
            raise ValueError("after `?`, a tls:// address takes ca=FILE, cert=FILE and key=FILE")
        if not (path := Path(unquote(file)).expanduser()).is_file():
            raise ValueError(f"the file after `{name}=` does not exist")
        files[name.lower()] = str(path)
    if "key" in files and "cert" not in files:
        raise ValueError("`key=` needs `cert=`")
    login = f"{unquote(user)}:{unquote(password)}" if user else ""
    return Address(",".join(servers), folder or Address.folder, login, bool(scheme), **files)
