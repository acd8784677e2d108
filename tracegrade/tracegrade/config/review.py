"""The settings for review and for the model grader."""

from datetime import timedelta
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, Field

from tracegrade.config.alerts import Secret
from tracegrade.config.privacy import Words
from tracegrade_schemas.fields import AnyCase, CommaSeparated, Duration, Share, Strict, Url

RubricName = Literal["plan_relevance", "evidence_sufficiency", "handoff_quality"]


class ModelGrader(Strict):
    url: Url = Field(repr=False)
    """What an OpenAI client takes as its base URL."""
    model: str = Field(min_length=1)
    key: Secret | None = None
    rubrics: Annotated[tuple[Annotated[RubricName, AnyCase], ...], CommaSeparated] = get_args(RubricName)
    sample: Share = 0.05
    daily_tokens: int = Field(1_000_000, ge=0)
    max_characters: int = Field(40_000, ge=1)
    timeout: Duration = Field(timedelta(seconds=30), gt=timedelta(0), le=timedelta(minutes=10))
    options: dict[str, Any] = {}
    """Laid over the request. A null takes a field out of it."""


class ReviewSettings(BaseModel):
    review_sample: Share = 0.01
    high_risk_tools: Annotated[Words, AfterValidator(lambda names: tuple(map(str.lower, names)))] = ()
    model_grader: ModelGrader | None = None
