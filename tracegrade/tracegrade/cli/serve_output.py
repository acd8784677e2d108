"""What `serve` says as it starts or fails: for a terminal, or as entries of the JSON log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from tracegrade.cli.exit_codes import BAD_INPUT, CRASHED
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import console, safe, warn
from tracegrade.config.settings import Settings, mistyped_variables
from tracegrade.rules.slips import doubts_about
from tracegrade.server.logs import log_to_stderr
from tracegrade.server.service import Service

log = logging.getLogger("tracegrade.serve")


@contextmanager
def logged(settings: Settings) -> Iterator[None]:
    log_to_stderr(settings)
    try:
        yield
    except Exception as error:
        if settings.log_format == "text":
            raise
        if isinstance(error, UserError):
            log.error("%s", error.message, extra={"fields": {"help": error.hint} if error.hint else {}})
            raise typer.Exit(BAD_INPUT) from None
        log.critical("The service has failed", exc_info=error)
        raise typer.Exit(CRASHED) from None


def announce(service: Service) -> None:
    if service.settings.log_format == "json":
        fields = {label.lower().replace("/", "_"): value for label, value in service.describe().items()}
        log.info("Ready", extra={"fields": fields})
        for warning in _warnings(service):
            log.warning("%s", warning)
        return
    for label, value in service.describe().items():
        console.print(f"{label:<10} {safe(value)}", soft_wrap=True)
    for warning in _warnings(service):
        warn(warning)


def _warnings(service: Service) -> Iterator[str]:
    settings = service.settings
    yield from mistyped_variables()
    yield from doubts_about(service.rules.rulebook)
    if "worker" in settings.roles and not settings.policy:
        yield "no policy is set, so no run can pass; give one with --policy"
    if not service.on_loopback and not service.has_keys:
        yield f"anyone who can reach {settings.host} can send spans and read all runs"
    elif not service.on_loopback and not settings.tls_cert:
        yield "keys and spans cross the network unencrypted; give --tls-cert and --tls-key, or use a TLS proxy"
