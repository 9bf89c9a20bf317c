"""Batched forward passes of a sequence classifier that equal its pass on each text alone."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import ModelOutput

from textattack_defenses.neural import inspection, kernels
from textattack_defenses.neural.batching import Tokens, pad_batch, tokenize_texts

type BatchFunction = Callable[[Sequence[Tokens]], torch.Tensor]

#: By model type: the classification head, applied to the last hidden state of the first token.
_HEADS: dict[str, Callable[[PreTrainedModel, torch.Tensor], torch.Tensor]] = {
    "bert": lambda model, states: model.classifier(model.bert.pooler(states[:, None])),
    "distilbert": lambda model, states: model.classifier(model.pre_classifier(states).relu()),
    "roberta": lambda model, states: model.classifier(states[:, None]),
    "xlm-roberta": lambda model, states: model.classifier(states[:, None]),
}
_PROBE_TEXTS = ("a good film", "the story was dull, and the cast was not good")


class ClassifierForward:
    """Selects the packed path where it is verified, and otherwise the model's own `forward`.

    Args:
        tokenizer: The model's tokenizer.
        max_length: Its maximum input length.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase, max_length: int) -> None:
        self._tokenizer, self._max_length = tokenizer, max_length
        #: The module types at the last verification of the packed path, and its result.
        self._packing_check: tuple[tuple[type, ...], bool] = ((), False)

    def can_pack(self, model: PreTrainedModel) -> bool:
        """Check the packed path against the forward pass, again whenever the modules change.

        Args:
            model: The exact model.

        Returns:
            Whether they agree.
        """
        if model.training or (module_types := inspection.get_module_types(model)) is None:
            return False
        if module_types != self._packing_check[0]:
            self._packing_check = module_types, self._verify_packing(model)
        return self._packing_check[1]

    def _verify_packing(self, model: PreTrainedModel) -> bool:
        if not (model.config.model_type in _HEADS and kernels.can_pack(model.base_model)):
            return False
        batch = tokenize_texts(self._tokenizer, _PROBE_TEXTS, self._max_length)
        with torch.inference_mode():
            expected = torch.cat([call_model(model, [tokens]).logits for tokens in batch])
            try:
                actual = _compute_packed_logits(model, batch)
            # A replaced layer lacks the attributes or the shapes that the packed path expects.
            except AttributeError, RuntimeError, TypeError:
                return False
        scale = max(1.0, float(expected.abs().max()))
        tolerance = scale * max(1e-5, 4 * torch.finfo(expected.dtype).eps)
        return actual.shape == expected.shape and torch.allclose(actual, expected, 0, tolerance)

    def bind_logits(self, model: PreTrainedModel, active_model: PreTrainedModel) -> BatchFunction:
        """Select the computation of logits.

        Args:
            model: The exact model.
            active_model: The model to compute with: `model` or its reduced-precision copy.

        Returns:
            A differentiable function from a batch to rows of at least two columns.
        """
        compute = (
            partial(_compute_packed_logits, active_model)
            if self.can_pack(model)
            else partial(_map_groups, model, lambda group: call_model(active_model, group).logits)
        )

        def compute_logits(batch: Sequence[Tokens]) -> torch.Tensor:
            logits = compute(batch)
            # The softmax of (0, z) is the sigmoid of z.
            return torch.nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits

        return compute_logits

    def bind_features(self, model: PreTrainedModel) -> BatchFunction:
        """Select the computation of the last hidden state of the class token, or else the last.

        Args:
            model: The exact model.

        Returns:
            A function from a batch to one row per text.
        """
        if self.can_pack(model):
            return partial(kernels.compute_hidden_states, model.base_model, first_token_only=True)
        cls_id = self._tokenizer.cls_token_id

        def pool_group(group: Sequence[Tokens]) -> torch.Tensor:
            outputs = call_model(model, group, output_hidden_states=True)
            states = (outputs.get("hidden_states") or outputs["decoder_hidden_states"])[-1]
            rows = (tokens["input_ids"] for tokens in group)
            positions = [ids.index(cls_id) if cls_id in ids else len(ids) - 1 for ids in rows]
            return states[list(range(len(group))), positions]

        return partial(_map_groups, model, pool_group)


def call_model(model: PreTrainedModel, batch: Sequence[Tokens], **options: bool) -> ModelOutput:
    """Call a model's own `forward` on a padded batch.

    Args:
        model: The model.
        batch: The tokenized texts.
        options: Keyword arguments of `forward`.

    Returns:
        Its output.
    """
    inputs = pad_batch(batch, model.config.pad_token_id or 0, model.device)
    return model(**inspection.select_inputs(model, inputs), **options)


def _compute_packed_logits(model: PreTrainedModel, batch: Sequence[Tokens]) -> torch.Tensor:
    states = kernels.compute_hidden_states(model.base_model, batch, first_token_only=True)
    return _HEADS[model.config.model_type](model, states)


def _map_groups(
    model: PreTrainedModel, compute: BatchFunction, batch: Sequence[Tokens]
) -> torch.Tensor:
    """Apply `compute` to groups in which no text affects another's output."""
    config = model.config
    if inspection.is_padding_invariant(model) and inspection.get_module_types(model) is not None:
        return compute(batch)
    groups = defaultdict(list)
    for index, tokens in enumerate(batch):
        ids = tokens["input_ids"]
        # BART and T5 need the same number of EOS tokens in each row. Without a padding token,
        # GPT-2 and other decoders accept one row at a time.
        key = len(ids), ids.count(getattr(config, "eos_token_id", None))
        groups[index if config.pad_token_id is None else key].append(index)
    outputs = torch.cat([compute([batch[i] for i in group]) for group in groups.values()])
    return outputs[torch.tensor([i for group in groups.values() for i in group]).argsort()]
