"""Settings have one name each: `--http-port` wins over `TRACEGRADE_HTTP_PORT`, and that over the file's `http_port`."""

import difflib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, SecretStr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from tracegrade.common.errors import UserError
from tracegrade.config.alerts import AlertSettings
from tracegrade.config.limits import LimitSettings
from tracegrade.config.privacy import PrivacySettings, Words
from tracegrade.config.review import ReviewSettings
from tracegrade.config.settings_file import entries_in
from tracegrade.config.zookeeper import Address, parse_address
from tracegrade_schemas.aliases import parse_aliases
from tracegrade_schemas.fields import Url, parse_duration

PREFIX = "TRACEGRADE_"
DEFAULT_FILE = Path("tracegrade.yaml")

Role = Literal["collector", "worker", "api"]
ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Settings file.", show_default=f"./{DEFAULT_FILE}"),
]


def _names(value: Any) -> Any:
    names = re.findall(r"[^,\s]+", value) if isinstance(value, str) else value
    return [str(name).lower() for name in names] if isinstance(names, list) else names


def _seconds(value: Any) -> Any:
    has_unit = isinstance(value, str) and value.strip()[-1:].isalpha()
    return parse_duration(value).total_seconds() if has_unit else value


def _host(value: str) -> str:
    if not re.fullmatch(r"[\w.%-]+|[\w.%]*:[\w.%]*:[\w.:%]*", value := value.strip("[]"), re.ASCII):
        raise ValueError("expected an address or a host name, without a port")
    return value


def _key(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip("\ufeff \t\r\n")
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("expected a key as `tracegrade keys create` printed it")
    return SecretStr(text)


UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
Port = Annotated[int, Field(ge=0, le=65535)]


class Settings(BaseSettings, LimitSettings, PrivacySettings, AlertSettings, ReviewSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, extra="forbid", frozen=True, str_strip_whitespace=True
    )

    data: UserPath = Path(".tracegrade")
    policy: UserPath | None = None
    tasks: UserPath | None = None
    prices: UserPath | None = None
    canary: UserPath | None = None
    host: Annotated[str, AfterValidator(_host)] = "127.0.0.1"
    http_port: Port = 4318
    grpc_port: Port = 4317
    clickhouse: Url | None = Field(None, repr=False)
    zookeeper: Annotated[Address | None, NoDecode, PlainValidator(parse_address)] = None
    roles: Annotated[frozenset[Role], NoDecode, BeforeValidator(_names)] = Field(
        frozenset({"collector", "worker", "api"}), min_length=1
    )
    settle: Annotated[float, BeforeValidator(_seconds)] = Field(30, ge=0, le=86400)
    metrics_port: int | None = Field(None, ge=1, le=65535)
    log_format: Annotated[Literal["text", "json"], BeforeValidator(lambda value: str(value).strip().lower())] = "text"
    drain_notice: Annotated[float, BeforeValidator(_seconds)] = Field(0, ge=0, le=600)
    url: Url | None = None
    key: Annotated[SecretStr, AfterValidator(_key)] | None = None
    allow_open: bool = False
    allowed_hosts: Words = ()
    public_url: Url | None = None
    tls_cert: UserPath | None = None
    tls_key: UserPath | None = None
    tls_ca: UserPath | None = None
    redaction_key: SecretStr | None = Field(None, min_length=16)
    max_run_spans: int = Field(100_000, ge=1)
    attributes: Annotated[dict[str, tuple[str, ...]], NoDecode, BeforeValidator(parse_aliases)] = {}


_PATHS = ("data", "policy", "tasks", "tls_cert", "tls_key", "tls_ca", "prices", "canary")
_NESTED = ("alerts", "model_grader")


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Flags that are None are unset. Raises UserError, naming where the bad value came from."""
    file = config or Path(os.environ.get(f"{PREFIX}CONFIG") or DEFAULT_FILE)
    given = _read_file(file) if config or file != DEFAULT_FILE or file.exists() else {}
    given |= {name: (value, PREFIX + name.upper()) for name, value in EnvSettingsSource(Settings)().items()}
    given |= {name: (value, "--" + name.replace("_", "-")) for name, value in flags.items() if value is not None}
    try:
        return Settings(**{name: value for name, (value, _) in given.items()})
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        name, *path = first["loc"]
        within = "".join(f".{part}" if isinstance(part, str) else f"[{part}]" for part in path if name in _NESTED)
        raise UserError(f"{given[str(name)][1]}{within}: {cause[0].lower()}{cause[1:]}") from None


def mistyped_variables() -> Iterator[str]:
    """Only near misses: Kubernetes sets variables of its own, such as TRACEGRADE_PORT, for a service of our name."""
    for variable in sorted(name for name in os.environ if name.upper().startswith(PREFIX)):
        name = variable[len(PREFIX) :].lower()
        close = difflib.get_close_matches(name, Settings.model_fields, n=1, cutoff=0.85)
        if close and close[0] != name:
            yield f"{variable} is no setting; did you mean {PREFIX}{close[0].upper()}?"


def _read_file(file: Path) -> dict[str, tuple[Any, str]]:
    """Each setting's value, and its place for an error message."""
    given: dict[str, tuple[Any, str]] = {}
    for key, line, value in entries_in(file):
        name, place = key.lower().replace("-", "_"), f"{file}:{line}"
        if name not in Settings.model_fields:
            close = difflib.get_close_matches(name, Settings.model_fields, n=1)
            hint = f"did you mean `{close[0]}`?" if close else f"settings are: {', '.join(Settings.model_fields)}"
            raise UserError(f"{place}: unknown setting `{key}`", hint)
        if name in given:
            raise UserError(f"{place}: `{name}` is set twice")
        if isinstance(value, str) and re.search(r"\$\{\w+\}", value):  # a key would be that very text
            raise UserError(f"{place}: `${{...}}` is not filled in for `{name}`", f"set {PREFIX}{name.upper()} instead")
        if name in _PATHS and isinstance(value, str):
            value = file.parent / Path(value).expanduser()
        given[name] = (value, f"{place}: {name}")
    return {name: entry for name, entry in given.items() if entry[0] is not None}
