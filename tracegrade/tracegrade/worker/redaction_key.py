"""The collector's redaction key, as a worker comes by it."""

from tracegrade.common.data_folder import DataFolder
from tracegrade.config.settings import Settings


def redaction_key(settings: Settings) -> bytes:
    """Call it only when the key is needed: a worker on a shared store otherwise has no data folder."""
    if settings.redaction_key:
        return settings.redaction_key.get_secret_value().encode()
    folder = DataFolder(settings.data)
    folder.create()
    return folder.redaction_key().encode()
