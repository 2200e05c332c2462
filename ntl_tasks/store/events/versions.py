"""The data version, which identifies the state of the event store that a result was computed from."""

from dataclasses import dataclass

from ntl_tasks.store.db.engine import Transaction


@dataclass(frozen=True)
class DataVersion:
    epoch: str  # a random token that changes on `ntl unload` and `ntl forget`
    revision: int  # grows with each change; it follows the clock, so a restored database never reuses one


def fetch_data_version(transaction: Transaction, as_of: int) -> DataVersion:
    """Return the version of the data that affects results as of `as_of`. Later events do not change it."""
    return DataVersion(*transaction.fetch_one("versions.current", as_of=as_of))


def lock_event_store(transaction: Transaction) -> None:
    """Acquire the single writer's advisory lock until the transaction ends. Readers never wait for it."""
    transaction.run("versions.lock")


def record_expiry(transaction: Transaction, until: int) -> None:
    """Give the timestamps before `until` a new revision, because retention deleted reads from their history."""
    transaction.run("versions.record_expiry", until=until)


def start_epoch(transaction: Transaction) -> None:
    transaction.run("versions.start_epoch")
