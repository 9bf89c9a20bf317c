"""Well-known datasets: their hub names, their columns, and the options that papers used."""

from collections.abc import Mapping
from dataclasses import dataclass, field

#: The quick start's victim, whose task matches the packaged sample reviews.
SAMPLE_VICTIM = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@dataclass(frozen=True)
class Preset:
    """The description of a well-known dataset.

    Args:
        hub_name: Its name on the hub, or None if it must be downloaded manually.
        text_columns: The columns that, joined by spaces, form the text.
        label_column: The label column.
        label_names: The class names. Empty if the data contains them.
        line_breaks: Markup that the dataset uses instead of a space.
        defense_options: The paper's options, by defense.
        original_columns: The columns of the authors' CSV files and of well-known copies. The
            first contains one-based class indices, and the next two form the text.
    """

    hub_name: str | None
    text_columns: tuple[str, ...]
    label_column: str
    label_names: tuple[str, ...] = ()
    line_breaks: tuple[str, ...] = ()
    defense_options: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    original_columns: tuple[tuple[str, ...], ...] = ()

    def clean_text(self, text: str) -> str:
        """Remove the dataset's line break markup.

        Args:
            text: A single text, or one part of a pair.

        Returns:
            The text with a space for each line break.
        """
        for line_break in self.line_breaks:
            text = text.replace(line_break, " ")
        return text


PRESETS = {
    "ag-news": Preset(
        "fancyzhx/ag_news",
        ("text",),
        "label",
        ("World", "Sports", "Business", "Sci/Tech"),
        ("\\",),
        {"rsv": {"votes": 25, "rate": 0.6, "protected": 0.02}},
        (("1", "2", "3"), ("Class Index", "Title", "Description")),
    ),
    "imdb": Preset(
        "stanfordnlp/imdb",
        ("text",),
        "label",
        ("negative", "positive"),
        ("<br />",),
        # The paper gives both 2% and 5% as IMDB's protected fraction.
        {"rsv": {"votes": 25, "rate": 0.8, "protected": 0.02}},
    ),
    "yahoo-answers": Preset(
        "community-datasets/yahoo_answers_topics",
        # The paper's texts average 32 words, so they cannot include the answers.
        ("question_title", "question_content"),
        "topic",
        (
            "Society & Culture",
            "Science & Mathematics",
            "Health",
            "Education & Reference",
            "Computers & Internet",
            "Sports",
            "Business & Finance",
            "Entertainment & Music",
            "Family & Relationships",
            "Politics & Government",
        ),
        ("<br />", "\\n"),
        {"rsv": {"votes": 25, "rate": 0.6, "protected": 0.02}},
        (("1", "2", "3", "4"),),
    ),
    "symptom2disease": Preset(None, ("text",), "label"),
    "speech-transcripts": Preset(None, ("phrase",), "prompt"),
}
