"""The meaning of a Hugging Face model's outputs, read from its configuration."""

from transformers import PretrainedConfig

from textattack_defenses.errors import InputError


def check_problem_type(config: PretrainedConfig, name: str) -> str | None:
    """Check that a model is a classifier.

    Args:
        config: The model's configuration.
        name: The model's name, for the error message.

    Returns:
        The `multi_label_cause` of a multi-label model with several labels, or else `None`.

    Raises:
        InputError: If `config.problem_type` is regression.
    """
    problem_type = getattr(config, "problem_type", None)
    if problem_type == "regression":
        raise InputError(
            f'{name} has problem_type="{problem_type}", so its outputs are not the scores of '
            "mutually exclusive classes. Pass a function that returns the probability of one "
            "label for each text."
        )
    is_multi_label = problem_type == "multi_label_classification" and config.num_labels > 1
    return f'has problem_type="{problem_type}"' if is_multi_label else None


def get_label_names(config: PretrainedConfig) -> list[str] | None:
    """Get the names of a model's classes. A single logit defines two classes.

    Args:
        config: The model's configuration.

    Returns:
        The names in order, or `None` if they are the placeholders `LABEL_0`, `LABEL_1` and so on.
    """
    names = [str(config.id2label[index]) for index in range(config.num_labels)]
    if names == [f"LABEL_{index}" for index in range(config.num_labels)]:
        return None
    return names if len(names) > 1 else [f"not {names[0]}", names[0]]
