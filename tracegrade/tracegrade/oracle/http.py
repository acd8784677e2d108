"""Oracles that answer a GET with JSON. A parameter can fill in one path segment or query value, and nothing else."""

import asyncio
import json
import re
import ssl
from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import quote

import httpx2

from tracegrade.common.tls import is_certificate_untrusted
from tracegrade.oracle.answers import OracleError, check_size, from_environment, too_slow
from tracegrade_schemas.oracle import URL_PARAMETER, Oracle

_tls = cache(ssl.create_default_context)

_NOT_ALL = "the answer has a next page, so it is not all records"
_NEXT_PAGE = re.compile(
    r"has_?(more|next(_?page)?)|(@odata\.)?next_?(page_?)?(token|cursor|link|ur[il]|records_?url)?|next_?page",
    re.IGNORECASE,
)


def ask_http(oracle: Oracle, values: Mapping[str, str]) -> list[Any]:
    url, seconds = _url(oracle.http or "", values), oracle.timeout.total_seconds()
    headers = httpx2.Headers({"accept": "application/json", "cache-control": "no-cache"})
    try:
        headers.update({name: from_environment(value) for name, value in oracle.headers.items()})
        headers["accept-encoding"] = "identity"  # so that the limit is on the real size
        # httpx2 times each read, not the whole, so an answer that trickles would never time out.
        status, body = asyncio.run(asyncio.wait_for(_get(url, headers), seconds))
    except TimeoutError:
        raise too_slow(seconds) from None
    except (httpx2.InvalidURL, httpx2.LocalProtocolError, UnicodeError):
        raise OracleError("the URL or a header is malformed", is_lasting=True) from None
    except httpx2.HTTPError as error:
        what = "its certificate is not trusted" if is_certificate_untrusted(error) else "it cannot be reached"
        raise OracleError(f"{what} ({type(error).__name__})") from None
    if status == 404 and oracle.single:
        return []
    if status != 200:
        raise OracleError(f"it answered HTTP {status}" + (", and no redirect is followed" * (300 <= status < 400)))
    return _records(body, oracle)


def _url(template: str, values: Mapping[str, str]) -> str:
    first, *rest = URL_PARAMETER.split(template)
    url = from_environment(first)
    if not re.match(r"https?://[^/?#]+" + ("[/?]" if rest else ""), url, re.IGNORECASE):
        raise OracleError("the URL must have http:// or https:// and a host before any parameter", is_lasting=True)
    for name, literal in zip(rest[::2], rest[1::2], strict=True):
        value = values[name]
        # Many servers decode %2F before they route, and all resolve dots.
        if "?" not in url and (re.search(r"[/\\]", value) or not value.partition(";")[0].strip(".")):
            raise OracleError(f"`{name}` is only dots or holds a slash, so it cannot be in a path", is_lasting=True)
        url += quote(value, safe="") + from_environment(literal)
    if "#" in url:
        raise OracleError("the URL holds `#`, and what follows it would not be sent", is_lasting=True)
    return url


async def _get(url: str, headers: httpx2.Headers) -> tuple[int, bytes]:
    body = bytearray()
    async with (
        httpx2.AsyncClient(trust_env=False, follow_redirects=False, timeout=None, verify=_tls()) as client,
        client.stream("GET", url, headers=headers) as reply,
    ):
        if reply.status_code == 200:
            if "next" in reply.links:
                raise OracleError(_NOT_ALL, is_lasting=True)
            async for piece in reply.aiter_raw():
                body += piece
                check_size(len(body))
    return reply.status_code, bytes(body)


def _has_next_page(envelope: Any, records_key: str) -> bool:
    """Looks beside the records, and one level into what stands there, such as `meta` or `pageInfo`."""
    if not isinstance(envelope, dict):
        return False
    holders = [envelope, *(each for key, each in envelope.items() if key != records_key and isinstance(each, dict))]
    return any(value and _NEXT_PAGE.fullmatch(key) for holder in holders for key, value in holder.items())


def _records(body: bytes, oracle: Oracle) -> list[Any]:
    try:
        found = json.loads(body, parse_constant=str)
    except (ValueError, RecursionError):
        raise OracleError("the answer is not JSON") from None
    for key in oracle.records.split(".") if oracle.records else ():
        if not oracle.single and _has_next_page(found, key):
            raise OracleError(_NOT_ALL, is_lasting=True)
        found = found.get(key) if isinstance(found, dict) else None
    if isinstance(found, dict) and oracle.single:
        if not found or ("id" not in found and (found.get("error") or found.get("errors"))):
            raise OracleError("the answer is empty or an error, though its status is 200")
        return [found]
    if isinstance(found, list) and not oracle.single:
        return found
    # Taking an envelope or an error for one record would meet `size(records) == 1`.
    place = f"at `{oracle.records}`" if oracle.records else "at its top; see `records` and `single`"
    raise OracleError(f"the answer has no {'object' if oracle.single else 'list'} {place}")
