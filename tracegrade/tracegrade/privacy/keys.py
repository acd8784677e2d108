"""The redaction key, for those who must not make one."""

from tracegrade.common.data_folder import DataFolder
from tracegrade.config.settings import Settings

_REDACTION_KEY = "redaction.key"


def known_redaction_key(settings: Settings) -> str | None:
    """Makes none, unlike the collector."""
    if settings.redaction_key:
        return settings.redaction_key.get_secret_value()
    return DataFolder(settings.data).redaction_key() if (settings.data / _REDACTION_KEY).exists() else None
