"""Time Jaccard lookups in a large index, and verify them by brute force.

python -m benchmarks.retrieval_speed DATA/ag_news/train.csv.gz
"""

import argparse
import resource
import time

import numpy as np

import textattack_defenses as td
from textattack_defenses.defenses.retrieval.indexes import Analyzer, JaccardIndex
from textattack_defenses.reporting.tables.formatting import format_table
from textattack_defenses.seeds import create_generator
from textattack_defenses.text.typos import insert_letters
from textattack_defenses.text.words import split_words


def _build_references(word_lists: list[list[str]], count: int) -> list[str]:
    """Return `count` texts. If there are too few, synthesize more by joining halves of two."""
    index_pairs = create_generator("references").integers(
        len(word_lists), size=(max(0, count - len(word_lists)), 2)
    )
    pairs = ((word_lists[first], word_lists[second]) for first, second in index_pairs)
    synthetic = [first[: len(first) // 2] + second[len(second) // 2 :] for first, second in pairs]
    return [" ".join(words) for words in (word_lists + synthetic)[:count]]


def _compute_max_similarities(
    references: list[str], queries: list[str], features: Analyzer
) -> np.ndarray:
    """Compute each query's maximum Jaccard similarity by brute force, with built-in sets."""
    query_sets = [set(features(query)) for query in queries]
    query_sizes = np.array(list(map(len, query_sets)))
    max_similarities = np.zeros(len(queries))
    for reference_set in map(set, map(features, references)):
        intersection_sizes = np.array([len(reference_set & query_set) for query_set in query_sets])
        union_sizes = len(reference_set) + query_sizes - intersection_sizes
        max_similarities = np.maximum(max_similarities, intersection_sizes / union_sizes)
    return max_similarities


def main() -> None:
    """Print the index's build time, throughput, peak memory and agreement with brute force."""
    parser = argparse.ArgumentParser(description="Time Jaccard lookups in a large index.")
    parser.add_argument("dataset")
    parser.add_argument("--references", type=int, default=120_000)
    parser.add_argument("--queries", type=int, default=1024)
    parser.add_argument("--checked", type=int, default=100, help="queries to verify by brute force")
    parser.add_argument("--ngram", type=int, default=3, help="0 for words")
    arguments = parser.parse_args()

    word_lists = [split_words(text) for text in td.load_examples(arguments.dataset).texts]
    references = _build_references(word_lists[arguments.queries :], arguments.references)
    generator = create_generator("queries")
    # Half are references with typos, and half are clean texts that are not references.
    sources = (references[row].split() for row in generator.permutation(len(references)))
    queries = [
        " ".join(insert_letters(next(sources), 0.1, generator) if query_index % 2 else words)
        for query_index, words in enumerate(word_lists[: arguments.queries])
    ]
    del word_lists
    features = Analyzer(arguments.ngram or None)
    start_time = time.perf_counter()
    index = JaccardIndex(references, features)
    build_end_time = time.perf_counter()
    matches = index.find_nearest(queries)
    lookup_seconds = time.perf_counter() - build_end_time
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20

    expected = _compute_max_similarities(references, queries[: arguments.checked], features)
    agreement_count = sum(
        np.isclose(_compute_max_similarities([references[row]], [query], features)[0], similarity)
        for query, (row, _), similarity in zip(queries, matches, expected, strict=False)
    )
    header = ["References", "Build (s)", "Lookups per second", "Peak (GB)", "Equal to brute force"]
    cells = [
        f"{len(references):,}",
        f"{build_end_time - start_time:.0f}",
        f"{len(queries) / lookup_seconds:.0f}",
        f"{peak_gigabytes:.2f}",
        f"{agreement_count} of {len(expected)}",
    ]
    print(format_table(header, [cells], text_column_count=0))


if __name__ == "__main__":
    main()
