import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

import textattack_defenses as td
from tests.support import tiny_models

TEMPLATE = "{text} it was"
# The second label takes several tokens.
LABELS = ["good", "drab", "bad"]
TEXTS = ["a good film", "we saw a dull story last night", "", "{text} {0}"]


def save_language_model(model_type, chat_template=None):
    config = tiny_models.build_model(model_type).config
    auto_class = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    model, tokenizer = (
        auto_class.from_config(config).eval(),
        tiny_models.build_tokenizer(model_type),
    )
    tokenizer.chat_template = chat_template
    model.save_pretrained(model_type)
    tokenizer.save_pretrained(model_type)
    return model, tokenizer


def compute_log_likelihood(model, tokenizer, prompt, label):
    """Derive it from the loss of transformers."""
    inputs, answer = tokenizer(prompt).input_ids, tokenizer.encode(label, add_special_tokens=False)
    targets = answer
    if not model.config.is_encoder_decoder:
        inputs, targets = inputs + answer, [-100] * len(inputs) + answer
    loss = model(input_ids=torch.tensor([inputs]), labels=torch.tensor([targets])).loss
    return -loss.item() * len(answer)


@pytest.mark.parametrize(
    ("model_type", "chat_template", "prompt"),
    [
        ("t5", None, TEMPLATE),
        ("gpt2", None, TEMPLATE),
        ("llama", "[CLS] {{ messages[0].content }} [SEP]", f"[CLS] {TEMPLATE} [SEP]"),
    ],
)
def test_logits_are_log_likelihoods_of_labels(model_type, chat_template, prompt):
    model, tokenizer = save_language_model(model_type, chat_template)
    prompts = [prompt.replace("{text}", text) for text in TEXTS]
    expected = [
        [compute_log_likelihood(model, tokenizer, prompt, label) for label in LABELS]
        for prompt in prompts
    ]
    victim = td.PromptedClassifier(model_type, template=TEMPLATE, labels=LABELS)
    np.testing.assert_allclose(victim.logits(TEXTS), expected, atol=1e-3)


def test_long_text_is_truncated_and_template_is_kept():
    save_language_model("gpt2")
    victim = td.PromptedClassifier("gpt2", template=TEMPLATE, labels=["good", "bad"])
    with pytest.warns(td.ResultWarning, match="only the first 65 tokens"):
        logits = victim.logits(["a " * 1000])
    np.testing.assert_allclose(logits, victim.logits(["a " * 63]), atol=1e-4)


def test_control_token_in_text_is_read_as_text():
    save_language_model("gpt2")
    victim = td.PromptedClassifier("gpt2", template=TEMPLATE, labels=LABELS)
    np.testing.assert_allclose(*victim.logits(["a [SEP] film", "a [ sep ] film"]), atol=1e-4)


@pytest.mark.parametrize(
    ("template", "labels", "message"),
    [
        ("no placeholder", LABELS, "exactly once"),
        (TEMPLATE, ["good", "Good"], "distinct words"),
        ("a " * 100 + "{text}", LABELS, "leaves none"),
    ],
)
def test_invalid_arguments_are_refused(template, labels, message):
    save_language_model("gpt2")
    with pytest.raises(td.InputError, match=message):
        td.PromptedClassifier("gpt2", template=template, labels=labels)
