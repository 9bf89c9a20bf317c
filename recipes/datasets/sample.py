"""Model-written film reviews, for `textattack attack --dataset-from-file`."""

from textattack.datasets import Dataset

import textattack_defenses as td

examples = td.load_examples("sample")
dataset = Dataset(
    list(examples), input_columns=list(examples.columns), label_names=examples.label_names
)
