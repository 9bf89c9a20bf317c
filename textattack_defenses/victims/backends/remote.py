"""A classifier behind an HTTP endpoint."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import override

import jmespath
import numpy as np
from jmespath.exceptions import JMESPathError

from textattack_defenses.data.labels import normalize_label
from textattack_defenses.errors import InputError, VictimError, check_count
from textattack_defenses.seeds import derive_seed
from textattack_defenses.storage import JsonValue
from textattack_defenses.text.pairs import Text, to_texts
from textattack_defenses.victims.backends.callable import CallableVictim
from textattack_defenses.victims.backends.http_client import TOKEN_VARIABLE, HttpClient, RequestCap
from textattack_defenses.victims.outputs import ModelOutputs, Scores

_BATCH_PLACEHOLDER, _TEXT_PLACEHOLDER = "{texts}", "{text}"


class RemoteClassifier(CallableVictim):
    """Posts texts as JSON, and reads scores or labels from the response.

    Args:
        url: The endpoint.
        request: The JSON body. The value `"{texts}"` becomes a list of texts. With `"{text}"`
            instead, each text gets a request. By default `{"texts": "{texts}"}`.
        response: A JMESPath expression for the predictions. Each is a list of scores, one score, an
            object from class names to scores, a list of `label` and `score` objects, or a label.
        label_names: The classes in order. Every prediction that names a class needs them. By
            default, the `label_names` member of the first response, which `serve` sends.
        outputs: As for `load_victim`.
        deterministic: Whether the endpoint repeats its scores, so that they can be cached.
        batch_size: The maximum number of texts per request.
        timeout: The seconds to wait for a connection, and for each read.
        max_retries: Retries after a network error or status 408, 429, 500, 502, 503 or 504. They
            back off exponentially, or wait for `Retry-After` up to 5 minutes.
        max_requests: A limit on all requests, including retries.
        token_variable: The environment variable that holds the token, which is read per request.
        token_header: The header that carries it. `Authorization` gets the `Bearer` scheme.

    Raises:
        InputError: An argument is invalid.
    """

    max_batch_size = None

    def __init__(
        self,
        url: str,
        *,
        request: Mapping[str, JsonValue] | None = None,
        response: str = "predictions[].not_null(probabilities, label)",
        label_names: Sequence[str] | None = None,
        outputs: str | None = None,
        deterministic: bool = False,
        batch_size: int = 32,
        timeout: float = 30,
        max_retries: int = 5,
        max_requests: int | None = None,
        token_variable: str = TOKEN_VARIABLE,
        token_header: str = "Authorization",
    ) -> None:
        check_count("batch_size", batch_size)
        try:
            jmespath.compile(response)
        except JMESPathError as error:
            raise InputError(f"`response` is not a JMESPath expression: {error}") from error
        body = {"texts": _BATCH_PLACEHOLDER} if request is None else dict(request)
        placeholders = [
            placeholder
            for placeholder in (_BATCH_PLACEHOLDER, _TEXT_PLACEHOLDER)
            if _fill_template(body, placeholder, None) != body
        ]
        if len(placeholders) != 1:
            raise InputError('`request` must hold either "{texts}" or "{text}" as a whole value.')
        cap = None if max_requests is None else RequestCap(max_requests)
        client = HttpClient(url, token_variable, token_header, timeout, max_retries, cap)
        endpoint = _Endpoint(client, body, response, placeholders[0], batch_size, label_names or ())
        super().__init__(endpoint, client.public_url, label_names, outputs)
        self._endpoint = endpoint
        self._deterministic = deterministic

    @property
    @override
    def deterministic(self) -> bool:
        return self._deterministic

    @property
    @override
    def rejects(self) -> bool:
        return self._endpoint.rejected_hashes is not None

    @override
    def query(self, texts: Sequence[Text]) -> ModelOutputs:
        logits, hashes = self.logits(texts), self._endpoint.rejected_hashes
        if hashes is None:
            return ModelOutputs(logits)
        is_rejected = [derive_seed(text) in hashes for text in to_texts(texts)]
        return ModelOutputs(logits, np.where(is_rejected, 1.0, -1.0))

    @override
    def _compute_logits(self, texts: list[Text]) -> Scores:
        logits = super()._compute_logits(texts)
        if self.label_names is None and len(self._endpoint.label_names) == logits.shape[-1]:
            self.label_names = tuple(self._endpoint.label_names)
        return logits


@dataclass(eq=False)
class _Endpoint:
    client: HttpClient
    body: JsonValue
    expression: str
    placeholder: str
    batch_size: int
    label_names: Sequence[str]
    #: The texts whose latest prediction was rejected, once a response has reported rejections.
    rejected_hashes: set[int] | None = None

    def __call__(self, texts: list[Text]) -> list[list[float]]:
        size = 1 if self.placeholder == _TEXT_PLACEHOLDER else self.batch_size
        rows = [row for batch in batched(texts, size, strict=False) for row in self._post(batch)]
        if len(set(map(len, rows))) > 1:
            raise self._build_error("rows of different lengths", rows)
        return rows

    def _post(self, texts: Sequence[Text]) -> list[list[float]]:
        is_single = self.placeholder == _TEXT_PLACEHOLDER
        body = _fill_template(self.body, self.placeholder, texts[0] if is_single else texts)
        content = self.client.post_json(body)
        self._read_metadata(content, texts)
        selection = jmespath.search(self.expression, content)
        predictions = [selection] if is_single else selection
        if not isinstance(predictions, list) or len(predictions) != len(texts):
            problem = f"no list of {len(texts)} predictions at `response={self.expression!r}`"
            raise self._build_error(problem, content)
        try:
            return list(map(self._parse_prediction, predictions))
        except KeyError, TypeError, ValueError:
            classes = ", ".join(self.label_names) or "not given"
            problem = f"a prediction that is neither scores nor one of `label_names` ({classes})"
            raise self._build_error(problem, content) from None

    def _read_metadata(self, content: JsonValue, texts: Sequence[Text]) -> None:
        """Read the members that `serve` sends in addition to the scores."""
        match content:
            case {"label_names": [*names]} if all(isinstance(name, str) for name in names):
                self.label_names = self.label_names or names
        match content:
            case {"predictions": [{"rejected": bool()}, *_] as predictions}:
                hashes = self.rejected_hashes = self.rejected_hashes or set()
                for text, prediction in zip(texts, predictions, strict=False):
                    update = hashes.add if prediction.get("rejected") else hashes.discard
                    update(derive_seed(text))

    def _parse_prediction(self, prediction: JsonValue) -> list[float]:
        names = list(map(normalize_label, self.label_names))
        match prediction:
            case [{"label": _, "score": _}, *_]:
                return self._parse_prediction({row["label"]: row["score"] for row in prediction})
            case dict() if names:
                scores = {normalize_label(name): score for name, score in prediction.items()}
                return [float(scores[name]) for name in names]
            case list():
                return list(map(float, prediction))
            case str() | int() if normalize_label(prediction) in names:
                return [float(name == normalize_label(prediction)) for name in names]
            # Of two classes, an index or a Boolean is also the probability of class 1.
            case int() if len(names) > 2 and 0 <= prediction < len(names):
                return [float(index == prediction) for index in range(len(names))]
            case int() | float():
                return [float(prediction)]
        raise ValueError(prediction)

    def _build_error(self, problem: str, content: JsonValue) -> VictimError:
        excerpt = self.client.format_excerpt(content)
        return VictimError(f"The victim {self.client.public_url} returned {problem}: {excerpt}.")


def _fill_template(template: JsonValue, placeholder: str, value: JsonValue) -> JsonValue:
    """Replace whole values, so that no text can change the structure of the request."""
    match template:
        case dict():
            return {key: _fill_template(item, placeholder, value) for key, item in template.items()}
        case list():
            return [_fill_template(item, placeholder, value) for item in template]
    return value if template == placeholder else template
