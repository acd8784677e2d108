"""The settings for alerts and for exporting verdicts."""

import base64
import os
from datetime import timedelta
from string import Template
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, SecretStr, field_validator, model_validator

from tracegrade_schemas.fields import AnyCase, CommaSeparated, Duration, OneOrMany, Share, Strict, Url

Kind = Literal["critical", "inconclusive", "stop"]
SHORTEST_SECRET = 16
_MAKE_ONE = "`openssl rand -base64 32` makes one"


def _from_environment(value: Any) -> Any:
    try:
        return Template(value.strip()).substitute(os.environ) if isinstance(value, str) and "${" in value else value
    except KeyError as missing:
        raise ValueError(f"the variable {missing.args[0]} is not set") from None


Secret = Annotated[SecretStr, BeforeValidator(_from_environment)]


class Destination(Strict):
    name: str = ""
    url: Secret
    format: Annotated[Literal["webhook", "slack"], AnyCase] = "webhook"
    secret: Secret | None = None
    about: Annotated[list[Annotated[Kind, AnyCase]], CommaSeparated] | None = None

    @property
    def label(self) -> str:
        return self.name or self.format

    def takes(self, kind: str) -> bool:
        return self.about is None or kind in self.about

    @property
    def signing_key(self) -> bytes:
        """Standard Webhooks' verifiers read a secret as base64, with or without its prefix and padding."""
        text = self.secret.get_secret_value().removeprefix("whsec_").rstrip("=") if self.secret else ""
        try:
            return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
        except ValueError:
            raise ValueError(f"the `secret` is not base64, as which its receiver reads it; {_MAKE_ONE}") from None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not self.url.get_secret_value().lower().startswith(("http://", "https://")):
            raise ValueError("expected a `url` that starts with http:// or https://")
        if len(self.signing_key) < SHORTEST_SECRET and self.format == "webhook":
            raise ValueError(f"a webhook needs a `secret` of at least {SHORTEST_SECRET} bytes; {_MAKE_ONE}")
        return self


class AlertSettings(BaseModel):
    alerts: Annotated[tuple[Destination, ...], OneOrMany] = ()
    alert_interval: Duration = timedelta(minutes=5)
    inconclusive_window: Duration = Field(timedelta(minutes=15), gt=timedelta(0), le=timedelta(days=7))
    inconclusive_rise: Share = Field(0.1, gt=0)
    inconclusive_min_runs: int = Field(20, ge=1)
    evaluations_url: Url | None = Field(None, repr=False)
    evaluations_headers: dict[str, Secret] = {}

    @field_validator("alerts")
    @classmethod
    def _distinct(cls, destinations: tuple[Destination, ...]) -> tuple[Destination, ...]:
        if len({destination.label for destination in destinations}) < len(destinations):
            raise ValueError("give each destination a `name` of its own")
        return destinations
