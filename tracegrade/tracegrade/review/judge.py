"""Asks a model, through an OpenAI-compatible endpoint. Whatever goes wrong is INCONCLUSIVE for that rubric."""

import asyncio
import json
import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple

import httpx2
from pydantic import AliasPath, BaseModel, BeforeValidator, Field, ValidationError

from tracegrade.acceptance.attempts import attempt_of
from tracegrade.acceptance.results import digest
from tracegrade.config.review import ModelGrader
from tracegrade.review.briefs import brief_of
from tracegrade.review.rubrics import ANSWER_SCHEMA, RUBRICS
from tracegrade_graders import Rulebook, Run
from tracegrade_schemas.secrets import Personal
from tracegrade_schemas.verdict import Result, Verdict
from tracegrade_store.records.model_grades import ModelGrade

ANSWER_TOKENS, LONGEST_REPLY, LONGEST_REASON = 300, 2**20, 1000
REASONING_TOKENS = 8000  # a reasoning model's thoughts count toward the limit
_LIMITS = ("max_completion_tokens", "max_tokens")
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_LOSSES = ("root_missing", "parent_missing", "steps_missing", "grader_error", "run_too_large")


class _Answer(BaseModel):
    reason: str
    result: Annotated[Result, BeforeValidator(lambda word: str(word).strip().upper())]


class _Choice(BaseModel):
    message: dict[str, Any]
    finish_reason: str | None = None


class _Usage(BaseModel):
    total_tokens: int = Field(0, ge=0, lt=2**31)


class _Reply(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class _Refusal(BaseModel):
    message: str = Field(validation_alias=AliasPath("error", "message"))


class Question(NamedTuple):
    unanswered: ModelGrade
    request: dict[str, Any] | None
    """None where the run cannot be put to a model."""


def questions_about(
    verdict: Verdict, run: Run | None, rulebook: Rulebook, grader: ModelGrader, personal: Personal
) -> Iterator[Question]:
    """A model that saw only a part of a run could pass what it did not see."""
    is_whole = run and not run.error and not any(gap.code.endswith(_LOSSES) for gap in verdict.gaps)
    brief = brief_of(run, verdict, rulebook, personal) if run and is_whole else ""
    hindrance = "" if brief else "Spans of the run are missing."
    if len(brief) > grader.max_characters:
        hindrance = "The run is longer than `max_characters`."
    for name in grader.rubrics:
        if name == "handoff_quality" and not attempt_of(verdict).handed_off:
            continue
        request = {
            "model": grader.model,
            "messages": [{"role": "system", "content": RUBRICS[name].text}, {"role": "user", "content": brief}],
            "temperature": 0,
            "max_tokens": ANSWER_TOKENS,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "grade", "strict": True, "schema": ANSWER_SCHEMA},
            },
        }
        request = _with_options(request, grader)
        unanswered = ModelGrade(
            run_id=verdict.run_id,
            about=name,
            grader=f"{name} {RUBRICS[name].version}, {grader.model}",
            result="INCONCLUSIVE",
            reason=hindrance,
            question=digest([grader.url, request]),
        )
        yield Question(unanswered, None if hindrance else request)


def answered(
    question: Question, grader: ModelGrader, cached: Callable[[str], ModelGrade | None], spent: int
) -> ModelGrade:
    grade, request = question
    if request is None:
        return grade
    if earlier := cached(grade.question):
        return earlier.model_copy(update={"run_id": grade.run_id, "tokens": 0})
    while True:
        longest = next(filter(None, map(request.get, _LIMITS)), ANSWER_TOKENS)
        estimate = len(json.dumps(request["messages"])) // 3 + int(longest)
        if spent + grade.tokens + estimate > grader.daily_tokens:
            return grade.model_copy(update={"reason": "The day's tokens are spent."})
        settled, amended = _ask(grader, request)
        grade = grade.model_copy(update=settled | {"tokens": grade.tokens + settled.get("tokens", estimate)})
        if (amended := _with_options(amended, grader)) == request:
            return grade
        request = amended


def _with_options(request: dict[str, Any], grader: ModelGrader) -> dict[str, Any]:
    has_own_limit = any(grader.options.get(name) for name in _LIMITS)
    fields = request | dict.fromkeys(_LIMITS if has_own_limit else ()) | grader.options
    return {field: value for field, value in fields.items() if value is not None}


def _ask(grader: ModelGrader, request: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of the grade that the answer settles, and the request as this model needs it."""
    try:
        status, body = asyncio.run(asyncio.wait_for(_post(grader, request), grader.timeout.total_seconds()))
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
        unsent = {"tokens": 0} if isinstance(error, httpx2.ConnectError) else {}
        return unsent | {"reason": f"The model gave no answer ({type(error).__name__})."}, request
    if not httpx2.codes.is_success(status):
        cause = _cause_in(body, grader)
        refused = {"reason": f"The model gave no answer (HTTP {status}). {cause}".strip(), "tokens": 0}
        return refused, _without_refused(request, cause) if status == httpx2.codes.BAD_REQUEST else request
    used: dict[str, Any] = {}
    reply = None
    try:
        reply = _Reply.model_validate_json(body)
        used = {"tokens": reply.usage.total_tokens} if reply.usage and reply.usage.total_tokens else {}
        text = str(reply.choices[0].message.get("content")).strip()
        answer = _Answer.model_validate_json(fenced[1] if (fenced := _FENCED.fullmatch(text)) else text)
    except ValidationError:
        if reply and reply.choices[0].finish_reason == "length":
            roomier = request | {name: REASONING_TOKENS for name in _LIMITS if name in request}
            return used | {"reason": "The model reached its limit of tokens before it had answered."}, roomier
        return used | {"reason": "The model's answer is not the JSON that was asked for."}, request
    return used | {"result": answer.result, "reason": answer.reason[:LONGEST_REASON], "is_answered": True}, request


def _without_refused(request: dict[str, Any], cause: str) -> dict[str, Any]:
    """OpenAI's reasoning models refuse two fields that other servers need, and a model's name does not tell which."""
    if "max_completion_tokens" in cause and "max_tokens" in request:
        return request | {"max_tokens": None, "max_completion_tokens": REASONING_TOKENS, "temperature": None}
    return request | {"temperature": None} if "temperature" in cause else request


def _cause_in(body: bytes, grader: ModelGrader) -> str:
    try:
        text = _Refusal.model_validate_json(body).message
    except ValidationError:
        text = body.decode(errors="replace")
    if grader.key and (key := grader.key.get_secret_value()):
        text = text.replace(key, "[key]")
    return " ".join(text.split())[:LONGEST_REASON]


async def _post(grader: ModelGrader, request: dict[str, Any]) -> tuple[int, bytes]:
    url = grader.url.removesuffix("/chat/completions") + "/chat/completions"
    headers = {"Authorization": f"Bearer {grader.key.get_secret_value()}"} if grader.key else {}
    body = bytearray()
    async with (
        httpx2.AsyncClient(timeout=None) as http,
        http.stream("POST", url, json=request, headers=headers) as reply,
    ):
        async for chunk in reply.aiter_bytes():
            body += chunk
            if len(body) > LONGEST_REPLY:
                break
    return reply.status_code, bytes(body)
