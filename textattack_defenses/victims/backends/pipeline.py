"""Hugging Face pipelines and TextAttack's stock wrapper, as victims."""

from typing import TYPE_CHECKING

import numpy as np

from textattack_defenses.neural.batching import replace_surrogates
from textattack_defenses.neural.loading import get_default_device
from textattack_defenses.text.pairs import Text
from textattack_defenses.victims.backends.callable import CallableVictim
from textattack_defenses.victims.backends.huggingface import HuggingFaceVictim
from textattack_defenses.victims.backends.huggingface_config import (
    check_problem_type,
    get_label_names,
)
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.outputs import Scores

if TYPE_CHECKING:
    from textattack.models.wrappers import HuggingFaceModelWrapper
    from transformers import TextClassificationPipeline

_PIPELINE_STEPS = ("__call__", "preprocess", "forward", "_forward", "postprocess")


def load_stock_wrapper(wrapper: HuggingFaceModelWrapper) -> Classifier | None:
    """Create a victim from the model and the tokenizer of TextAttack's wrapper.

    Args:
        wrapper: The wrapper, or an instance of a subclass. A stock wrapper's model is moved from
            the CPU to the default device.

    Returns:
        The victim, or `None` for a subclass that must be called as a black box.

    Raises:
        InputError: If the model is for regression.
    """
    from textattack.models.wrappers import HuggingFaceModelWrapper

    model, name = wrapper.model, type(wrapper).__name__
    if type(wrapper) is HuggingFaceModelWrapper:
        if model.device.type == "cpu" and not getattr(model, "hf_device_map", None):
            model.to(get_default_device())
        return HuggingFaceVictim(model, wrapper.tokenizer)
    # A subclass that overrides `__call__` defines the meaning of its outputs.
    has_stock_call = type(wrapper).__call__ is HuggingFaceModelWrapper.__call__
    if has_stock_call and (cause := check_problem_type(model.config, name)):
        victim = CallableVictim(wrapper, name, get_label_names(model.config), "logits")
        victim.multi_label_cause = cause
        return victim
    return None


def load_pipeline(pipeline: TextClassificationPipeline) -> Classifier:
    """Wrap a text-classification pipeline.

    Args:
        pipeline: The pipeline. Its model stays on its device.

    Returns:
        The victim.

    Raises:
        InputError: If the pipeline is for regression.
    """
    from transformers import TextClassificationPipeline

    config, name = pipeline.model.config, type(pipeline).__name__
    multi_label_cause = check_problem_type(config, config.name_or_path or name)
    activation = pipeline._postprocess_params.get("function_to_apply")
    if config.num_labels > 1 and getattr(activation, "value", activation) == "sigmoid":
        multi_label_cause = 'has function_to_apply="sigmoid"'
    is_customized = pipeline._preprocess_params.keys() - {"truncation", "padding"} or any(
        getattr(type(pipeline), step) is not getattr(TextClassificationPipeline, step)
        or step in vars(pipeline)
        for step in _PIPELINE_STEPS
    )
    victim: Classifier
    if is_customized:
        victim = CallableVictim(_PipelineScorer(pipeline), name, get_label_names(config), "logits")
    else:
        victim = HuggingFaceVictim(pipeline.model, pipeline.tokenizer)
    victim.multi_label_cause = multi_label_cause
    return victim


class _PipelineScorer:
    """A scoring function for a pipeline that overrides a step or configures its tokenizer."""

    def __init__(self, pipeline: TextClassificationPipeline) -> None:
        self.pipeline = pipeline
        self.model, self.tokenizer = pipeline.model, pipeline.tokenizer

    def __call__(self, texts: list[Text]) -> Scores:
        inputs = [
            text if isinstance(text, str) else dict(zip(("text", "text_pair"), text, strict=True))
            for text in map(replace_surrogates, texts)
        ]
        outputs = self.pipeline(inputs, top_k=None, function_to_apply="none", truncation=True)
        config = self.model.config
        labels = [config.id2label[index] for index in range(config.num_labels)]
        rows = ({entry["label"]: entry["score"] for entry in output} for output in outputs)
        return np.array([[row[label] for label in labels] for row in rows])
