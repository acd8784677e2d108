"""What the servers list, as one list, and which server has each item."""

import logging
from dataclasses import dataclass
from typing import Any

from mcp import MCPError, types

from tracegrade.common.errors import UserError
from tracegrade.gateway.caller import Caller
from tracegrade.gateway.link import NoAnswer, NotSent
from tracegrade.gateway.upstream import Upstream

MOST_PAGES = 1000

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Kind:
    capability: str
    request: Any
    result: Any
    items: str
    identifier: str


TOOLS = Kind("tools", types.ListToolsRequest, types.ListToolsResult, "tools", "name")
PROMPTS = Kind("prompts", types.ListPromptsRequest, types.ListPromptsResult, "prompts", "name")
RESOURCES = Kind("resources", types.ListResourcesRequest, types.ListResourcesResult, "resources", "uri")
TEMPLATES = Kind(
    "resources",
    types.ListResourceTemplatesRequest,
    types.ListResourceTemplatesResult,
    "resource_templates",
    "uri_template",
)


class Catalog:
    def __init__(self, upstreams: list[Upstream], seconds: float) -> None:
        self._upstreams, self._seconds = upstreams, seconds
        # A name stays with the first server that showed it, so that no other can take over its calls and their policy.
        self._owners: dict[Kind, dict[str, Upstream]] = {kind: {} for kind in (TOOLS, PROMPTS, RESOURCES, TEMPLATES)}

    async def require_distinct_names(self) -> None:
        for kind in (TOOLS, PROMPTS) if len(self._upstreams) > 1 else ():
            for upstream in self._offering(kind):
                try:
                    items = await self._all(upstream, kind, Caller(), None)
                except (MCPError, NotSent, NoAnswer) as error:
                    raise UserError(f"the MCP server {upstream.name} does not list its {kind.items}: {error}") from None
                for item in items:
                    if (first := self._owners[kind].setdefault(item.name, upstream)) is not upstream:
                        message = f"the servers {first.name} and {upstream.name} both have `{item.name}`"
                        raise UserError(f"{message} among their {kind.items}", "give one of them a `prefix`")

    async def listed(self, kind: Kind, caller: Caller, params: types.PaginatedRequestParams) -> Any:
        if len(self._upstreams) == 1:
            return await self._page(self._upstreams[0], kind, caller, params)
        items = []
        for upstream in self._offering(kind):
            try:
                own = await self._all(upstream, kind, caller, params.meta)
            except (MCPError, NotSent, NoAnswer) as error:
                log.warning("the MCP server %s does not list its %s: %r", upstream.name, kind.items, error)
                continue
            for item in own:
                name = getattr(item, kind.identifier)
                if (first := self._owners[kind].setdefault(name, upstream)) is upstream:
                    items.append(item)
                else:
                    log.warning("%r of the MCP server %s is left out: %s has it", name, upstream.name, first.name)
        return kind.result(**{kind.items: items})

    async def owner_of(self, kind: Kind, name: str, caller: Caller) -> tuple[Upstream, str]:
        """The server of a tool or prompt, and its own name for it."""
        if len(self._upstreams) > 1 and name not in self._owners[kind]:
            await self.listed(kind, caller, types.PaginatedRequestParams())
        upstream = self._upstreams[0] if len(self._upstreams) == 1 else self._owners[kind].get(name)
        # Under a second name, a tool would escape its policy.
        if upstream is None or not name.startswith(upstream.settings.prefix):
            raise MCPError(types.INVALID_PARAMS, f"No server has {name} among its {kind.items}.")
        return upstream, name.removeprefix(upstream.settings.prefix)

    async def holders_of(self, uri: str, caller: Caller) -> list[Upstream]:
        """The server that lists it, or those with a template that fits. A tool may link to others, so else all."""
        offering = self._offering(RESOURCES)
        if len(offering) > 1 and not self._known_holders(uri):
            for kind in (RESOURCES, TEMPLATES):
                await self.listed(kind, caller, types.PaginatedRequestParams())
        return self._known_holders(uri) or offering

    def _known_holders(self, uri: str) -> list[Upstream]:
        if owner := self._owners[RESOURCES].get(uri) or self._owners[TEMPLATES].get(uri):
            return [owner]
        templates = self._owners[TEMPLATES].items()
        return list(dict.fromkeys(owner for text, owner in templates if uri.startswith(text.partition("{")[0])))

    def _offering(self, kind: Kind) -> list[Upstream]:
        return [each for each in self._upstreams if getattr(each.capabilities, kind.capability) is not None]

    async def _all(self, upstream: Upstream, kind: Kind, caller: Caller, meta: Any) -> list[Any]:
        items, cursor = [], None
        for _ in range(MOST_PAGES):
            page = await self._page(upstream, kind, caller, types.PaginatedRequestParams(cursor=cursor, _meta=meta))
            items += getattr(page, kind.items)
            if not (cursor := page.next_cursor):
                return items
        raise MCPError(types.INTERNAL_ERROR, f"it has more than {MOST_PAGES} pages")

    async def _page(self, upstream: Upstream, kind: Kind, caller: Caller, params: types.PaginatedRequestParams) -> Any:
        request = kind.request(params=params)
        page = await upstream.link_for(caller).use(
            caller, lambda client: client.session.send_request(request, kind.result, self._seconds)
        )
        if kind is TOOLS:  # tasks are not offered
            page.tools = [
                tool for tool in page.tools if not tool.execution or tool.execution.task_support != "required"
            ]
            for tool in page.tools:
                tool.execution = None
        if kind.identifier == "name":
            for item in getattr(page, kind.items):
                item.name = upstream.settings.prefix + item.name
        return page
