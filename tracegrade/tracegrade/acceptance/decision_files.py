"""A decision record's two files."""

from pathlib import Path

from tracegrade.common.errors import UserError
from tracegrade.common.whole_files import whole_file, write_whole

DECISION, DECISION_PAGE = "decision.json", "decision.md"


def withdraw_decision(folder: Path) -> None:
    """Comes before anything that could change it, so that no failure leaves an earlier PROMOTE standing."""
    try:
        for name in (DECISION, DECISION_PAGE) if folder.is_dir() else ():
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"cannot remove the earlier record {error.filename}: {error.strerror}") from None


def save_decision(folder: Path, record: str, page: str) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot write to {folder}: {error.strerror}") from None
    with whole_file(folder / DECISION) as draft:  # so that a full disk leaves neither
        draft.write(record.encode())
        draft.flush()
        write_whole(folder / DECISION_PAGE, page)
    return folder / DECISION_PAGE
