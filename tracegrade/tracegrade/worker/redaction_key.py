"""The collector's redaction key, as a worker comes by it."""

from tracegrade.common.data_folder import DataFolder
from tracegrade.config.settings import Settings
from tracegrade.privacy.keys import known_redaction_key


def redaction_key(settings: Settings) -> bytes:
    """Call it only when the key is needed: a worker on a shared store otherwise has no data folder."""
    if known := known_redaction_key(settings):  # reading it needs no room on the disk, as `create` does
        return known.encode()
    folder = DataFolder(settings.data)
    folder.create()
    return folder.redaction_key().encode()
