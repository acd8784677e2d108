"""Opens the store that the settings name."""

from contextlib import ExitStack

from tracegrade.access.keys import Keys
from tracegrade.common.data_folder import DataFolder
from tracegrade.common.errors import UserError
from tracegrade.config.settings import Settings
from tracegrade_store.engine.database import Database, FolderInUse, StoreError
from tracegrade_store.retention.dump import is_being_restored


def keys_of(db: Database, settings: Settings) -> Keys:
    return Keys(db if settings.clickhouse else DataFolder(settings.data))


def open_database(settings: Settings, *, to_restore: bool = False) -> Database:
    try:
        with ExitStack() as opened:
            url, folder = settings.clickhouse, DataFolder(settings.data).engine
            db = opened.enter_context(Database.server(url) if url else Database.embedded(folder))
            if not to_restore and is_being_restored(db):
                hint = "if it was interrupted, run the same `tracegrade restore` or `tracegrade move` again"
                raise UserError("a restore into this store has not ended", hint)
            opened.pop_all()
            return db
    except FolderInUse:
        hint = "stop that one, or give another folder with --data"
        raise UserError(f"the data folder {settings.data} is in use by another tracegrade", hint) from None
    except StoreError as error:
        raise UserError(str(error)) from None
