"""The bodies of requests and responses, from which FastAPI derives the OpenAPI document."""

from typing import Annotated

from pydantic import BaseModel, Field, create_model

type JsonText = str | tuple[str, str]


class PredictRequest(BaseModel):
    """Texts to classify. A pair is a list of two strings."""

    texts: list[JsonText]


class Prediction(BaseModel):
    """The decision on one text. Members that do not apply to the model are absent."""

    blocked: bool | None = Field(None, description="For a filter: positive or rejected.")
    rejected: bool | None = Field(None, description="For a defense that rejects texts.")
    label: int = Field(description="The index of the predicted class.")
    label_name: str | None = None
    probabilities: list[float] = Field(description="One per class.")


class PredictResponse(BaseModel):
    """One prediction per text, in order."""

    predictions: list[Prediction]
    label_names: list[str] | None = Field(None, description="The classes, in index order.")


class ErrorResponse(BaseModel):
    """The reason for a refusal. It never repeats a text."""

    detail: str


def build_request_model(max_texts: int) -> type[PredictRequest]:
    """Build the request schema of one server.

    Args:
        max_texts: The maximum number of texts.

    Returns:
        A model whose validation stops at the first invalid text.
    """
    texts_type = Annotated[list[JsonText], Field(max_length=max_texts, fail_fast=True)]
    return create_model(
        PredictRequest.__name__,
        __base__=PredictRequest,
        __doc__=PredictRequest.__doc__,
        texts=texts_type,
    )
