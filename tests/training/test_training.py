import numpy as np
import pytest
import torch

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.victims.backends.word_cnn import FILTER_WIDTHS, FILTERS_PER_WIDTH, WordCNN

TRAIN_WITH_LABEL_NAMES = [(text, "up" if label else "down") for text, label in toys.TRAIN]
TEXTS, LABELS = map(list, zip(*toys.TEST, strict=True))


def test_cnn_table_lookup_equals_convolution():
    torch.manual_seed(0)
    model = WordCNN(torch.randn(20, 6), 3).eval()
    texts = [[5, 9, 3, 3, 17, 2, 11], [4], [8, 1]]
    kernels = model.taps.weight.view(-1, FILTERS_PER_WIDTH, 6).split(FILTER_WIDTHS)

    def compute_reference_logits(ids):
        pooled = []
        for width, kernel in zip(FILTER_WIDTHS, kernels, strict=True):
            padded = model.vectors[[0] * (width // 2) + ids + [0] * ((width - 1) // 2)]
            pooled.append(torch.conv1d(padded.T, kernel.permute(1, 2, 0)).amax(1))
        return model.output((torch.cat(pooled) + model.bias).relu())

    expected = torch.stack([compute_reference_logits(ids) for ids in texts])
    torch.testing.assert_close(model(texts), expected)


@pytest.mark.parametrize("arch", ["cnn", "bert", "roberta"])
def test_trained_victim_reloads_with_best_accuracy_and_label_names(tiny_model, arch):
    result = td.train_victim(
        arch if arch == "cnn" else str(tiny_model(arch)),
        TRAIN_WITH_LABEL_NAMES * 3,
        "victim",
        validation=[(text, "up" if label else "down") for text, label in toys.TEST],
        epochs=8,
        batch_size=16,
        learning_rate=3e-3,
        vectors=tiny_model(),
    )
    victim = td.load_victim("victim")
    accuracy = np.equal(victim.predict(TEXTS), LABELS).mean()
    assert accuracy == max(result.validation_accuracies) > 0.8
    assert victim.label_names == ("down", "up")
    assert np.isfinite(victim(toys.EDGE_CASE_TEXTS)).all()


def test_train_victim_is_reproducible_and_names_one_based_labels(tmp_path):
    (tmp_path / "glove.txt").write_text("good 1 0 0\nbad 0 1 0\nfilm 0 0 1\n")
    rows = [(text, label + 1) for text, label in toys.TRAIN]
    first, second = (td.train_victim("cnn", rows, out, vectors="glove.txt").victim for out in "ab")
    np.testing.assert_allclose(first(TEXTS), second(TEXTS), atol=1e-6)
    assert first.label_names == ("1", "2")


def test_train_victim_rejects_non_empty_output_directory(tmp_path):
    (tmp_path / "notes.txt").write_text("content")
    with pytest.raises(td.InputError, match="already exists"):
        td.train_victim("cnn", toys.TRAIN, tmp_path)
