"""Accuracies in percent from the paper's Tables 1 to 7: clean, substituted, deleted, inserted."""

ACCURACIES: dict[str, dict[str, tuple[float | None, ...]]] = {
    "ag-news": {
        "none": (92.8, 84.7, 88, 84),
        "jaccard-oracle": (None, 92, 92.2, 92.29),
        "cosine-oracle": (None, 91.4, 92.2, 92.2),
        "sse-oracle": (None, 92.4, None, None),
    },
    "speech-transcripts": {
        "none": (99.6, 82, 75, 44.4),
        "jaccard-oracle": (None, 97, 94.9, 92.2),
        "cosine-oracle": (None, 93.9, 89.2, 60.1),
        "sse-oracle": (None, 98.1, None, None),
    },
    "symptom2disease": {
        "none": (97.5, 87.5, 85, 37),
        "jaccard-oracle": (None, 94.1, 94, 94.1),
        "cosine-oracle": (None, 94.1, 93.3, 85),
        "sse-oracle": (None, 97.2, None, None),
    },
}
