"""The records of API keys on a store that several processes share. A caller's SQL cannot read them."""

from tracegrade_store.engine.database import Database

TABLE = "api_keys"


def read_records(db: Database) -> list[str]:
    return [record for (record,) in db.rows(f"SELECT record FROM {TABLE}")]


def add_records(db: Database, records: list[str]) -> None:
    db.insert(TABLE, [(record,) for record in records], ["record"])
