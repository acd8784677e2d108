"""The gateway's settings: a YAML file, with flags laid over it."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AnyHttpUrl, BeforeValidator, Field, ValidationError, model_validator

from tracegrade.common.errors import UserError
from tracegrade.gateway.database import DEFAULT_FOLDER
from tracegrade.rules.documents import read_documents
from tracegrade.rules.mistakes import explain
from tracegrade_schemas.fields import AnyCase, Duration, Life, Names, OneOrMany, Strict, Url

Authority = Annotated[Literal["full", "read-only", "draft-only"], AnyCase]
Place = Annotated[str, Field(pattern=r"^(args|result)(\.[^.]+)*$")]
Address = Annotated[str, Field(pattern=r"^https?://\S+$")]
Port = Annotated[int, Field(ge=0, le=65535)]
Algorithm = Literal["RS256", "RS384", "RS512", "PS256", "ES256", "ES384", "EdDSA", "HS256"]


def _with_unit(value: Any) -> Any:
    return f"{value}s" if str(value).replace(".", "", 1).isdigit() else value


Seconds = Annotated[Duration, BeforeValidator(_with_unit), Field(gt=timedelta(0), le=timedelta(days=1))]


class ToolSettings(Strict):
    record: Place = "result.id"
    """Where a write's record id is read."""
    found: Place | None = None
    """For a `reconcile_with` tool: where its result holds the id of the record that it found."""
    tenant: Place | None = None
    """Where the resource's tenant is read. Unset, the resource is taken to be the caller's."""
    timeout: Seconds | None = None
    authority: Authority | None = None
    draft: dict[str, bool | str] = {}
    """The argument values that make a call a draft."""
    approver: Annotated[Literal["staff", "user"], AnyCase] = "staff"
    """With `user`, the caller may approve it through its MCP client, which the agent must then not control."""


class ServerSettings(Strict):
    command: list[str] = []
    upstream: Address | None = None
    prefix: str = Field("", pattern=r"^[\w.-]*$")
    """Put before the names of its tools and prompts."""
    one_connection: bool = False
    """All callers share one, also where the server can then ask them nothing."""

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if bool(self.command) == bool(self.upstream):
            raise ValueError("give the MCP server as either `command` or `upstream`")
        return self


def _with_plain_names(servers: dict[str, ServerSettings]) -> dict[str, ServerSettings]:
    """Each name ends the name of a variable, which holds that server's token."""
    for name in servers:
        if not re.fullmatch("[a-z0-9_]+", name):
            raise ValueError(f"a server's name holds only small letters, digits and `_`, and `{name}` does not")
    return servers


NamedServers = Annotated[dict[str, ServerSettings], AfterValidator(_with_plain_names)]


class TokenSettings(Strict):
    issuer: Address
    audience: str
    key_file: Path
    """The issuer's public key as PEM, or the shared secret for HS256."""
    algorithms: Annotated[list[Algorithm], OneOrMany, Field(min_length=1)] = ["RS256"]
    tenant_claim: str | None = None


class Config(Strict):
    policy: Path | None = None
    mode: Annotated[Literal["observe", "enforce"], AnyCase] = "observe"
    data: Path = DEFAULT_FOLDER
    service: str = "tracegrade-gateway"
    principal: str | None = None
    tenant: str | None = None
    scopes: Names = []
    agent: str | None = None
    agent_service: str | None = None
    task_type: str | None = None
    timeout: Seconds = timedelta(seconds=60)
    retention: Life = timedelta(days=30)
    command: list[str] = []
    upstream: Address | None = None
    servers: NamedServers = {}
    host: str = Field("127.0.0.1", min_length=1)
    allow_open: bool = False
    listen: Port | None = None
    approvals_port: Port | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    public_url: AnyHttpUrl | None = None
    """The MCP address as clients know it, where a proxy changes the host or the path."""
    token: TokenSettings | None = None
    authority: Authority = "full"
    """For the writes that set none of their own."""
    tools: dict[str, ToolSettings] = {}
    stops_from: Url | None = None
    stops_patience: Annotated[Seconds, Field(ge=timedelta(seconds=15))] = timedelta(seconds=60)
    """The service notes its progress every ten seconds."""

    @model_validator(mode="after")
    def _has_one_identity(self) -> Self:
        if self.token and self.token.tenant_claim and self.tenant:
            raise ValueError("set `tenant` or `token.tenant_claim`, not both")
        return self

    def all_servers(self) -> dict[str, ServerSettings]:
        return self.servers or {"": ServerSettings(command=self.command, upstream=self.upstream)}

    def tool(self, name: str) -> ToolSettings:
        return self.tools.get(name, _DEFAULTS)

    def seconds_for(self, name: str) -> float:
        return (self.tool(name).timeout or self.timeout).total_seconds()


_DEFAULTS = ToolSettings()


def load_config(file: Path | None, flags: dict[str, Any], authorities: dict[str, str]) -> Config:
    values = _read(file) if file else {}
    for name, authority in authorities.items():
        values.setdefault("tools", {}).setdefault(name, {})["authority"] = authority
    try:
        config = Config.model_validate(values | {name: flag for name, flag in flags.items() if flag not in (None, [])})
    except ValidationError as error:
        first = error.errors()[0]
        flag = "".join(f"--{name}: ".replace("_", "-") for name in first["loc"][:1])
        raise UserError(flag + first["msg"].removeprefix("Value error, ")) from None
    _check(config)
    return config


def _read(file: Path) -> dict[str, Any]:
    documents = read_documents(file)
    if len(documents) != 1:
        raise UserError(f"{file}: expected one mapping of settings, and found {len(documents)}")
    try:
        values = Config.model_validate(documents[0].value).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise explain(error, Config, documents[0]) from None
    paths = [(values, name) for name in ("policy", "data", "tls_cert", "tls_key")]
    for settings, name in (*paths, (values.get("token") or {}, "key_file")):
        if settings.get(name):
            settings[name] = file.parent / settings[name].expanduser()
    return values


def _check(config: Config) -> None:
    if sum(map(bool, (config.command, config.upstream, config.servers))) != 1:
        hint = "give one of `-- COMMAND ARGS...`, --upstream URL and, for several, `servers` in --config"
        raise UserError("name one MCP server to stand in front of, or a set of them", hint)
    if config.policy is None:
        raise UserError("the gateway needs a policy, to tell writes from reads", "give one with --policy")
    if config.token and config.listen is None:
        raise UserError("a token arrives in an HTTP header, so `token` needs --listen")
    if config.token and (config.principal or config.scopes):
        raise UserError("with `token`, the principal and the scopes come from the token", "remove them from here")
    is_open = config.listen is not None and not config.token and config.host not in ("127.0.0.1", "localhost", "::1")
    if is_open and not config.allow_open:
        hint = "set `token` in --config, or give --allow-open"
        raise UserError(f"anyone who reaches {config.host} could act as the principal", hint)
    authorities = {config.authority, *(tool.authority for tool in config.tools.values())}
    if config.mode == "observe" and (config.stops_from or authorities - {None, "full"}):
        raise UserError("observe mode refuses nothing, so it cannot limit a tool's authority", "add --mode enforce")
