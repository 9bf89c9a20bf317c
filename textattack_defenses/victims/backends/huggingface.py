"""Hugging Face sequence classifiers, scored with minimal computation on padding."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import compress
from pathlib import Path

import numpy as np
import torch
import transformers
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from textattack_defenses.errors import InputError
from textattack_defenses.neural import batching, inspection, loading
from textattack_defenses.neural.adapters import is_adapter, load_adapter
from textattack_defenses.neural.batching import Tokens, count_tokens, tokenize_texts
from textattack_defenses.neural.classifier_forward import (
    BatchFunction,
    ClassifierForward,
    call_model,
)
from textattack_defenses.neural.host_kernels import (
    HostKernels,
    describe_kernels,
    select_reduced_precision,
)
from textattack_defenses.neural.precision import convert_precision
from textattack_defenses.seeds import compute_digest
from textattack_defenses.text.pairs import Text, get_parts
from textattack_defenses.victims.backends.huggingface_config import (
    check_problem_type,
    get_label_names,
)
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.context import get_context, use_precision
from textattack_defenses.victims.outputs import Scores
from textattack_defenses.victims.probe_texts import CALIBRATION_TEXTS
from textattack_defenses.victims.score_cache import get_score_cache

# In a narrower model, quantization costs more than the products that it accelerates.
_MIN_REDUCED_HIDDEN_SIZE = 256
_CONCURRENT_EXAMPLE_COUNTS = {"cpu": 4, "cuda": 64}


class HuggingFaceVictim(Classifier):
    """A classifier whose logits equal the model's forward pass on each text alone, in any batch.

    Args:
        model: A sequence classifier, which is set to evaluation mode.
        tokenizer: Its tokenizer.
        name: The name in messages and reports, by default that in the model's configuration.

    Raises:
        InputError: If the model is for regression.
    """

    deterministic = True
    supports_precision = True

    def __init__(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, name: str | None = None
    ) -> None:
        name = name or model.config.name_or_path or type(model).__name__
        self.multi_label_cause = check_problem_type(model.config, name)
        super().__init__(model.eval(), name, get_label_names(model.config))
        self.class_count = max(2, model.config.num_labels)
        self.tokenizer = tokenizer
        self.max_length = loading.get_max_length(model, tokenizer)
        #: By precision: the version of the weights that were copied, and the copy.
        self._reduced_models: dict[str, tuple[int, PreTrainedModel]] = {}
        self._forward_pass = ClassifierForward(tokenizer, self.max_length)

    @classmethod
    def load(cls, name: str) -> HuggingFaceVictim:
        """Load a sequence classifier or a PEFT adapter onto the default device.

        Args:
            name: A hub name or a model directory.

        Returns:
            The victim.

        Raises:
            InputError: If the checkpoint cannot be loaded, or lacks weights such as the head's.
        """
        tokenizer = None
        if is_adapter(name):
            model, tokenizer, missing_keys = load_adapter(name)
        else:
            auto_class = transformers.AutoModelForSequenceClassification
            model, missing_keys = loading.load_model(auto_class, name)
        if missing_keys:
            raise InputError(
                f"{name} is not a trained classifier: it has no weights for {missing_keys[0]}. "
                "Fine-tune it with `textattack-defenses train`."
            )
        model = loading.copy_mapped_weights(model).to(loading.get_default_device())
        return cls(model, tokenizer or loading.load_tokenizer(name), name)

    def save(self, directory: Path) -> None:
        """Save the model and the tokenizer in the Hugging Face format.

        Args:
            directory: The output directory.
        """
        with loading.silence_transformers():
            self.model.save_pretrained(directory)
        self.tokenizer.save_pretrained(directory)

    def encode(self, texts: Sequence[Text]) -> list[Tokens]:
        """Convert texts to the input of `forward`, and warn the first time that one is truncated.

        Args:
            texts: Strings, or tuples of strings for pairs.

        Returns:
            The tokens of each text.
        """
        # Allowing one extra token reveals which texts exceed the maximum length.
        encoded = tokenize_texts(self.tokenizer, texts, self.max_length + 1)
        indices = [i for i, tokens in enumerate(encoded) if count_tokens(tokens) > self.max_length]
        if indices:
            self._warn_truncation(self.max_length)
            truncated = tokenize_texts(self.tokenizer, [texts[i] for i in indices], self.max_length)
            for index, tokens in zip(indices, truncated, strict=True):
                encoded[index] = tokens
        return [tokens if tokens["input_ids"] else self._encode_empty_text() for tokens in encoded]

    def _encode_empty_text(self) -> Tokens:
        """Substitute one token. GPT-2's tokenizer adds none, and no model accepts length 0."""
        tokenizer = self.tokenizer
        ids = (tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.unk_token_id, 0)
        token_types = {"token_type_ids": [0]} if "token_type_ids" in tokenizer("") else {}
        return {"input_ids": [next(id_ for id_ in ids if id_ is not None)], **token_types}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_reduced_models": {}}

    @property
    def has_faster_precision(self) -> bool:
        model = self.model
        is_wide = getattr(model.config, "hidden_size", 0) >= _MIN_REDUCED_HIDDEN_SIZE
        return is_wide and model.dtype == torch.float32 and self._forward_pass.can_pack(model)

    @property
    def concurrent_example_count(self) -> int:
        count = _CONCURRENT_EXAMPLE_COUNTS.get(self.model.device.type, 1)
        return count if self.has_faster_precision else 1

    def get_weights_version(self) -> int:
        return inspection.get_weights_version(self.model)

    def compute_digest(self) -> str | None:
        digest = inspection.compute_model_digest(self.model, self.tokenizer)
        # The kernels determine the last digits, and the errors of a reduced precision.
        host = describe_kernels(self.model.device)
        return digest and compute_digest(digest, self.max_length, host)

    def _get_reduced_precision(self) -> str | None:
        precision = get_context().precision
        if precision == "fastest":
            return (
                select_reduced_precision(self.model.device) if self.has_faster_precision else None
            )
        return precision if precision in ("int8", "half") else None

    def _get_active_model(self) -> PreTrainedModel:
        """Get the model at the precision of the active context."""
        if (precision := self._get_reduced_precision()) is None:
            return self.model
        version = self.get_weights_version()
        if self._reduced_models.get(precision, [None])[0] != version:
            probes = tokenize_texts(self.tokenizer, CALIBRATION_TEXTS, self.max_length)
            model = convert_precision(
                self.model, precision, lambda copy: [call_model(copy, [item]) for item in probes]
            )
            self._reduced_models[precision] = version, model
        return self._reduced_models[precision][1]

    def forward(self, batch: Sequence[Tokens]) -> torch.Tensor:
        """Compute differentiable logits with the exact model.

        Args:
            batch: The result of `encode`.

        Returns:
            One row per text, with at least two columns.
        """
        return self._forward_pass.bind_logits(self.model, self.model)(batch)

    def _fetch_logits(self, texts: list[Text]) -> Scores:
        # A cached text is not tokenized, which is what reveals its truncation.
        if get_score_cache() and self.truncation_length is None:
            sizes = (len("".join(get_parts(text)).encode(errors="replace")) for text in texts)
            is_long = [size > self.max_length // 2 for size in sizes]
            if any(is_long):
                self.encode(list(compress(texts, is_long)))
        return super()._fetch_logits(texts)

    def _compute_logits(self, texts: list[Text]) -> Scores:
        model = self._get_active_model()
        logits = self._map_texts(self._forward_pass.bind_logits(self.model, model), texts)
        # Activations can overflow float16.
        if model is not self.model and (rows := np.flatnonzero(~np.isfinite(logits).all(1))).size:
            with use_precision("exact"):
                logits[rows] = self._compute_logits([texts[row] for row in rows])
        return logits

    def _compute_features(self, texts: list[Text]) -> Scores:
        return self._map_texts(self._forward_pass.bind_features(self.model), texts)

    def _map_texts(self, compute: BatchFunction, texts: list[Text]) -> Scores:
        token_budget = batching.get_token_budget(self.model.device)
        with HostKernels():
            return batching.map_texts(compute, texts, self.encode, token_budget).double().numpy()

    def get_grad(self, text_input: Text) -> dict[str, object]:
        """Differentiate the loss of the predicted class. This counts as two passes.

        Args:
            text_input: A string, or a tuple of strings for a pair.

        Returns:
            The `ids` and the `gradient` of their embeddings, as TextAttack's wrapper returns them
            but without padding.
        """
        self._set_eval_mode()
        batch, thread = self.encode([text_input]), threading.current_thread()
        ids = torch.tensor([batch[0]["input_ids"]], device=self.model.device)
        embeddings: list[torch.Tensor] = []

        def capture_embeddings(_: object, __: object, output: torch.Tensor) -> torch.Tensor:
            if embeddings or threading.current_thread() is not thread:
                return output
            embeddings.append(output.detach().requires_grad_())
            return embeddings[0].clone()

        # Longformer, BART and T5 need `input_ids`, so `inputs_embeds` cannot be passed instead.
        weight = self.model.get_input_embeddings().weight
        with torch.enable_grad(), ExitStack() as hooks:
            for module in self.model.modules():
                if getattr(module, "weight", None) is weight:
                    hooks.enter_context(module.register_forward_hook(capture_embeddings))
            logits = self.forward(batch)
            if selection := self.label_selection:
                margins = selection.compute_margins(logits.detach().cpu().double().numpy())
                logits = logits[:, selection.indices[int(margins.argmax())], None]
                logits = torch.nn.functional.pad(logits - logits.detach() + margins.max(), (1, 0))
            loss = torch.nn.functional.cross_entropy(logits, logits.argmax(dim=1))
        self._add_passes(2)
        # XLNet puts the sequence axis first, and Longformer pads it to a multiple of its window.
        gradient = torch.autograd.grad(loss, embeddings)[0].flatten(0, 1)[: ids.shape[1]]
        return {"ids": ids, "gradient": gradient.float().cpu().numpy()}

    def _tokenize(self, inputs: Sequence[Text]) -> list[list[str]]:
        encoded = self.encode(inputs)
        return [self.tokenizer.convert_ids_to_tokens(tokens["input_ids"]) for tokens in encoded]
