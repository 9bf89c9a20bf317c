"""A language model as a classifier, by the likelihood of each label after a prompt."""

import re
from collections.abc import Sequence
from typing import override

import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from textattack_defenses.compatibility.checkpoints import load_config
from textattack_defenses.errors import InputError
from textattack_defenses.neural.batching import (
    get_token_budget,
    map_batches,
    pad_batch,
    run_tokenizer,
)
from textattack_defenses.neural.loading import (
    copy_mapped_weights,
    explain_load_errors,
    get_default_device,
    get_max_length,
    load_model,
    load_tokenizer,
)
from textattack_defenses.text.pairs import Text, get_parts
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.outputs import Scores

_PLACEHOLDER = "{text}"
# A decoder's logits take a row of the vocabulary's size per token.
_MAX_TOKEN_BUDGET = 4096

type _TokenIds = list[int]


class PromptedClassifier(Classifier):
    """Scores each label by the summed log-probability of its tokens as the answer to a prompt.

    Args:
        model: The hub name or directory of an encoder-decoder or a causal language model. A causal
            model's chat template is applied if it has one.
        template: The prompt, with `{text}` once. A long text is truncated, and the prompt never.
            The parts of a pair are joined by a line break.
        labels: The answer for each class, in order. These are also the class names.

    Raises:
        InputError: The model cannot be loaded, or `template` or `labels` is invalid.
    """

    def __init__(self, model: str, *, template: str, labels: Sequence[str]) -> None:
        if template.count(_PLACEHOLDER) != 1:
            raise InputError(f"`template` must hold {_PLACEHOLDER} exactly once.")
        name = str(model)
        with explain_load_errors(name, "configuration"):
            self._is_causal = not load_config(name).is_encoder_decoder
        auto_class = AutoModelForCausalLM if self._is_causal else AutoModelForSeq2SeqLM
        network, missing_weights = load_model(auto_class, name)
        if missing_weights:
            raise InputError(f"{name} is not a language model: it lacks {missing_weights[0]}.")
        super().__init__(copy_mapped_weights(network).to(get_default_device()), name, labels)
        self.tokenizer = load_tokenizer(name)
        self._is_chat = self._is_causal and bool(self.tokenizer.chat_template)
        if self._is_chat:
            messages = [{"role": "user", "content": template}]
            options = {"tokenize": False, "add_generation_prompt": True}
            template = self.tokenizer.apply_chat_template(messages, **options)
        # A word continues running text with its leading space.
        is_running_text = self._is_causal and not template.endswith("\n")
        self._template = template.rstrip(" ") if is_running_text else template
        answers = [" " * is_running_text + label for label in labels]
        self._answers = run_tokenizer(self.tokenizer, answers, add_special_tokens=False).input_ids
        distinct_count = len(set(map(tuple, filter(None, self._answers))))
        if isinstance(labels, str) or distinct_count < max(2, len(labels)):
            raise InputError(f"`labels` must be two or more distinct words, not {labels!r}.")
        added = self.tokenizer.added_tokens_decoder.values()
        controls = [token.content for token in added if token.special and len(token.content) > 1]
        self._control_pattern = re.compile("|".join(map(re.escape, controls)) or "(?!)")
        answer_length = max(map(len, self._answers)) * self._is_causal
        self._max_length = get_max_length(network, self.tokenizer) - answer_length
        if len(self._tokenize_prompt("")) >= self._max_length:
            raise InputError(f"`template` leaves none of {name}'s {self._max_length} tokens free.")

    @property
    @override
    def deterministic(self) -> bool:
        return True

    @override
    def _compute_logits(self, texts: list[Text]) -> Scores:
        prompts = list(map(self._encode_prompt, texts))
        token_budget = min(get_token_budget(self.model.device), _MAX_TOKEN_BUDGET)
        score = self._score_continuations if self._is_causal else self._score_targets
        return map_batches(score, prompts, len, token_budget).double().numpy()

    def _tokenize_prompt(self, string: str) -> _TokenIds:
        prompt = self._template.replace(_PLACEHOLDER, string)
        options = {"add_special_tokens": not self._is_chat, "verbose": False}
        return list(run_tokenizer(self.tokenizer, [prompt], **options).input_ids[0])

    def _encode_prompt(self, text: Text) -> _TokenIds:
        # A control token inside the text would end the prompt, or start another turn.
        string = self._control_pattern.sub(
            lambda match: f"{match[0][0]} {match[0][1:]}", "\n".join(get_parts(text))
        )
        while len(token_ids := self._tokenize_prompt(string)) > self._max_length:
            self._warn_truncation(self._max_length)
            string = string[: len(string) * self._max_length // len(token_ids)]
        return token_ids

    def _pad(self, rows: list[_TokenIds]) -> dict[str, torch.Tensor]:
        batch = [{"input_ids": row} for row in rows]
        return pad_batch(batch, self.tokenizer.pad_token_id or 0, self.model.device)

    def _score_targets(self, prompts: list[_TokenIds]) -> torch.Tensor:
        """Encode each prompt once, and decode every answer from it."""
        inputs = self._pad(prompts)
        states = {
            "encoder_outputs": self.model.get_encoder()(**inputs),
            "attention_mask": inputs["attention_mask"],
        }
        columns = []
        for answer in self._answers:
            targets = torch.tensor([answer] * len(prompts), device=self.model.device)
            logits = self.model(**states, labels=targets).logits
            columns.append(_sum_log_probabilities(logits, answer))
        return torch.stack(columns, dim=1)

    def _score_continuations(self, prompts: list[_TokenIds]) -> torch.Tensor:
        """Answers that differ only in their last token share a forward pass."""
        logits_by_prefix = {}
        for prefix in {tuple(answer[:-1]) for answer in self._answers}:
            logits = self.model(**self._pad([[*prompt, *prefix] for prompt in prompts])).logits
            starts = (len(prompt) - 1 for prompt in prompts)
            logits_by_prefix[prefix] = torch.stack(
                [row[start:][: len(prefix) + 1] for row, start in zip(logits, starts, strict=True)]
            )
        columns = [
            _sum_log_probabilities(logits_by_prefix[tuple(answer[:-1])], answer)
            for answer in self._answers
        ]
        return torch.stack(columns, dim=1)


def _sum_log_probabilities(logits: torch.Tensor, answer: _TokenIds) -> torch.Tensor:
    """Reduce (texts, answer tokens, vocabulary) logits to one value per text."""
    return logits.log_softmax(dim=-1)[:, range(len(answer)), answer].sum(dim=1)
