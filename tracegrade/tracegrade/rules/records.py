"""Users' files that hold one model."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from tracegrade.common.errors import UserError
from tracegrade.rules.documents import Document, read_documents
from tracegrade.rules.mistakes import explain

Model = TypeVar("Model", bound=BaseModel)


def validated(document: Document, model: type[Model]) -> Model:
    try:
        return model.model_validate(document.value)
    except ValidationError as error:
        raise explain(error, model, document) from None


def load_one(file: Path, model: type[Model]) -> Model:
    first, *more = read_documents(file)
    if more:
        raise UserError(f"{more[0].place()}: expected one mapping in this file, and here is a second")
    return validated(first, model)
