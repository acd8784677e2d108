"""Spans laid out for a person to read, and the few of them that prove a finding."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel

from tracegrade_schemas.chat import ChatMessage


class Label(StrEnum):
    """The labels by which code picks entries out."""

    AGE = "Age at the call"
    ANSWER = "Answer"
    APPROVER = "Approver"
    BEGAN = "Began"
    EXPIRES = "Expires"
    KEY = "Idempotency key"
    OUTCOME = "Outcome"
    RECEIPT = "Receipt"
    RECORD = "Record"
    RECORDS = "Records"
    RESULT = "Result"
    SCOPES = "Scopes"
    SERVICE = "Service"
    STATUS = "Status"
    TASK = "Task"
    TENANT = "Tenant"
    USER = "User"
    VERDICT = "Verdict"
    WRITTEN = "Written"


class Entry(BaseModel):
    label: str
    text: str
    """JSON is indented. Always text, since a browser would round a long number."""
    is_argument: bool = False
    mark: Literal["differs", "decisive"] | None = None
    quoted: list[str] = []
    """The parts of the text that the finding turns on."""
    messages: list[ChatMessage] = []
    """Where the value is a list of messages. The text then holds the same, a paragraph each."""


class Exhibit(BaseModel):
    title: str
    kind: str
    run_id: str
    span_id: str
    entries: list[Entry]
