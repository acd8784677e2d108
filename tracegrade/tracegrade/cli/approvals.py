"""`tracegrade approvals`: on a gateway's data folder, whether or not it runs, or through its API."""

import getpass
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer
from rich.text import Text

from tracegrade.cli.options import DataOption
from tracegrade.common.errors import UserError
from tracegrade.common.tables import print_table
from tracegrade.common.terminal import console, safe
from tracegrade.common.tls import is_certificate_untrusted, trusting

TOKEN_VARIABLE = "TRACEGRADE_APPROVER_TOKEN"
AUTHORITY_VARIABLE = "TRACEGRADE_TLS_CA"

app = typer.Typer(help="Decide the calls that a gateway holds for a person.", no_args_is_help=True)

Id = Annotated[str, typer.Argument(metavar="ID")]
Url = Annotated[
    str | None, typer.Option("--url", metavar="URL", help=f"A gateway's approvals API; set {TOKEN_VARIABLE}.")
]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides, with --data.", show_default="your login")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]


@app.command("list")
def list_requests(
    status: Annotated[str, typer.Option(help="pending, granted, rejected, revoked or all.")] = "pending",
    as_json: AsJson = False,
    data: DataOption = None,
    url: Url = None,
) -> None:
    """Show requests for approval, newest first."""
    from tracegrade.gateway.approvals import Approvals

    wanted = None if status.lower() == "all" else status.lower()
    if url:
        rows = _ask(url, "GET", "approvals", status=wanted)
    else:
        with _database(data) as db:
            rows = Approvals(db).listed(wanted)
    _print(rows, ("id", "status", "tool", "principal", "tenant", "approver", "arguments"), as_json)


@app.command()
def grant(
    request: Id,
    expires_in: Annotated[str | None, typer.Option(metavar="TIME", help="How long it holds, such as 15m.")] = None,
    by: By = None,
    data: DataOption = None,
    url: Url = None,
) -> None:
    """Let the call go ahead once, with exactly the arguments shown."""
    _decide("grant", request, by, data, url, expires_in)


@app.command()
def reject(request: Id, by: By = None, data: DataOption = None, url: Url = None) -> None:
    """Refuse the call."""
    _decide("reject", request, by, data, url)


@app.command()
def revoke(request: Id, by: By = None, data: DataOption = None, url: Url = None) -> None:
    """Withdraw a grant."""
    _decide("revoke", request, by, data, url)


@app.command()
def uncertain(as_json: AsJson = False, data: DataOption = None, url: Url = None) -> None:
    """Show the writes that may or may not have happened, and that nobody has looked up."""
    from tracegrade.gateway.journal import uncertain_writes

    if url:
        rows = _ask(url, "GET", "uncertain")
    else:
        with _database(data) as db:
            rows = uncertain_writes(db)
    _print(rows, ("id", "at", "tool", "principal", "tenant", "key", "arguments"), as_json)


@app.command()
def settle(write: Id, by: By = None, data: DataOption = None, url: Url = None) -> None:
    """Say that you have looked an uncertain write up, so that it may be sent again."""
    from tracegrade.gateway import journal

    person = _person(by, url)
    if url:
        _ask(url, "POST", f"uncertain/{quote(write, safe='')}/settle")
    else:
        with _database(data) as db:
            if not journal.settle(db, write, person):
                raise UserError(f"there is no uncertain write `{write}`")
    console.print(safe(f"{write} settled"))


@app.command()
def token(
    name: Annotated[str, typer.Argument(help="The approver.")],
    remove: Annotated[bool, typer.Option("--remove", help="Withdraw the approver's token.")] = False,
    data: DataOption = None,
) -> None:
    """Print a new token for the approvals API. It replaces the approver's last one, and is not shown again."""
    from tracegrade.gateway.approvals import Approvals

    if not name.strip():
        raise UserError("an approver needs a name")
    with _database(data, create=not remove) as db:
        if remove:
            Approvals(db).remove_token(name)
        else:
            print(Approvals(db).new_token(name))


def _decide(
    decision: str, request: str, by: str | None, data: Path | None, url: str | None, expires_in: str | None = None
) -> None:
    from tracegrade.gateway.approvals import DECISIONS, Approvals
    from tracegrade_schemas.fields import parse_duration

    try:
        lasts = None if expires_in is None else parse_duration(expires_in)
    except ValueError as error:
        raise UserError(f"--expires-in: {error}") from None
    person = _person(by, url)
    if url:
        row = _ask(url, "POST", f"approvals/{quote(request, safe='')}/{decision}", expires_in=expires_in)
    else:
        with _database(data) as db:
            row = Approvals(db).decide(request, DECISIONS[decision], person, lasts)
    line = f"{row['id']} {row['status']} by {row['approver']}: {row['tool']} {_cell(row['arguments'])}"
    console.print(safe(line), soft_wrap=True)


def _person(by: str | None, url: str | None) -> str:
    if by and url:
        raise UserError("with --url, the token says who decides", "leave out --by")
    return "" if url else by or getpass.getuser()


@contextmanager
def _database(data: Path | None, *, create: bool = False) -> Iterator[sqlite3.Connection]:
    from tracegrade.gateway.database import DEFAULT_FOLDER, FILE_NAME, open_database

    folder = data or DEFAULT_FOLDER
    if not create and not (folder / FILE_NAME).exists():
        raise UserError(f"no gateway has used {folder}", "give the gateway's folder with --data, or its --url")
    with closing(open_database(folder)) as db:
        try:
            yield db
        except sqlite3.Error as error:
            raise UserError(f"cannot use {folder / FILE_NAME}: {error}") from None


def _ask(url: str, method: str, path: str, **query: str | None) -> Any:
    import httpx2

    if not (secret := os.environ.get(TOKEN_VARIABLE, "").strip()) or not (secret.isascii() and secret.isprintable()):
        raise UserError(f"set {TOKEN_VARIABLE} to your token", "`tracegrade approvals token NAME` makes one")
    address = f"{url.rstrip('/').removesuffix('/approvals')}/{path}"
    given = {name: value for name, value in query.items() if value is not None}
    headers, authority = {"Authorization": f"Bearer {secret}"}, os.environ.get(AUTHORITY_VARIABLE)
    verify = trusting(Path(authority) if authority else None)
    try:
        response = httpx2.request(method, address, params=given, headers=headers, verify=verify)
        answer = response.json()
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        hint = f"set {AUTHORITY_VARIABLE} to its authority's file" if is_certificate_untrusted(error) else ""
        raise UserError(f"no approvals API answers at {url}: {error}", hint) from None
    if not response.is_success:
        raise UserError(str(answer.get("detail", answer) if isinstance(answer, dict) else answer))
    return answer


def _print(rows: list[dict[str, Any]], columns: tuple[str, ...], as_json: bool) -> None:
    if as_json:
        for row in rows:
            print(json.dumps(row))
    elif rows:
        print_table(columns, [[Text(safe(_cell(row[name]))) for name in columns] for row in rows])
    else:
        console.print("None.")


def _cell(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value or ""
