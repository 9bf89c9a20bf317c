"""The retrieval defenses and their indexes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.defenses.retrieval.indexes import Analyzer, JaccardIndex, TfidfIndex
from textattack_defenses.errors import NotFittedError
from textattack_defenses.neural.encoders.sentence_encoder import load_sentence_encoder
from textattack_defenses.neural.encoders.token_encoder import SMALL_ENCODER

REFERENCES = ["I have chest pain", "my knee is swollen and painful", "I am able to sleep at night"]
RETRIEVER_SPECS = [
    "jaccard",
    "jaccard:ngram=none",
    "cosine",
    f"cosine:encoder={SMALL_ENCODER}",
    "sse",
    "sse:unit=text",
]
sentences = st.lists(st.sampled_from(["ab", "abc", "ba", "c"]), min_size=1, max_size=5).map(
    " ".join
)


def predict_uniform(texts):
    return [[0.5, 0.5]] * len(texts)


def fit_ungated_retriever(spec, references=REFERENCES, victim=predict_uniform, **gates):
    gates = {"threshold": 0, "confidence": 1} | gates
    return td.build_defense(spec, victim, seed=0, **gates).fit(references, ["a text"])


@given(st.lists(sentences, min_size=1, max_size=6), sentences, st.sampled_from([None, 2, 3]))
def test_jaccard_index_matches_brute_force_set_comparison(references, query, ngram):
    features = Analyzer(ngram)
    query_set = set(features(query + " new"))
    expected = [
        len(query_set & set(features(text))) / len(query_set | set(features(text)))
        for text in references
    ]
    actual = JaccardIndex(references, features).compute_similarities([query + " new"])
    np.testing.assert_allclose(actual[:, 0], expected, rtol=1e-6)


def test_tfidf_index_computes_cosine_and_penalizes_unknown_words():
    vectors = TfidfVectorizer(analyzer=Analyzer(None)).fit(REFERENCES)
    expected = (
        vectors.transform(REFERENCES) @ vectors.transform(["chest pain at night"]).T
    ).toarray()
    actual = TfidfIndex(REFERENCES, Analyzer(None)).compute_similarities(
        ["chest pain at night"] * 2
    )
    np.testing.assert_allclose(actual[:, :1], expected, atol=1e-6)
    [[without_unknown_word, with_unknown_word], *_] = TfidfIndex(
        REFERENCES, Analyzer(None)
    ).compute_similarities(["pain", "pain zz"])
    assert with_unknown_word < 0.7 * without_unknown_word


def test_retriever_verdict_reports_restored_text_reference_and_similarity():
    [verdict] = fit_ungated_retriever("jaccard:ngram=none").inspect(["I have chest ache"])
    assert verdict.restored == verdict.reference == "I have chest pain"
    assert verdict.similarity == pytest.approx(3 / 5)


def test_sse_selects_reference_by_euclidean_distance_of_fused_vectors():
    texts = [*REFERENCES, "chest pain at night"]
    tfidf = TfidfVectorizer(analyzer=Analyzer(None)).fit(REFERENCES).transform(texts).toarray()
    fused = np.hstack([tfidf, load_sentence_encoder(SMALL_ENCODER)(texts)]) / np.sqrt(2)
    distances = np.linalg.norm(fused[:-1] - fused[-1], axis=1)
    [verdict] = fit_ungated_retriever("sse:unit=text,ngram=none").inspect(texts[-1:])
    assert verdict.reference == REFERENCES[distances.argmin()]
    assert verdict.similarity == pytest.approx(1 - distances.min() ** 2 / 2, abs=1e-5)


def test_sse_replaces_only_unknown_words_and_preserves_numbers():
    assert fit_ungated_retriever("sse").restore(["Chexst paixn, 200mg at night!"]) == [
        "Chest pain, 200mg at night!"
    ]


@pytest.mark.parametrize("spec", RETRIEVER_SPECS)
@pytest.mark.parametrize(
    ("reference", "text"),
    [
        ("I have chest pain", "I have no chest pain"),
        ("I have no chest pain", "I have chest pain"),
        ("I have chest pain", "I don\u2019t have chest pain"),
        ("fever, but no cough", "cough, but no fever"),
        ("I am able to sleep", "I am unable to sleep"),
        ("the lump is painful", "the lump is painless"),
    ],
)
def test_retriever_never_substitutes_negated_reference(spec, reference, text):
    assert fit_ungated_retriever(spec, [reference]).restore([text]) == [text]


def test_retriever_keeps_text_that_fails_threshold_or_confidence_gate():
    text = ["I have chest ache"]
    assert (
        fit_ungated_retriever("jaccard:ngram=none", threshold=0.59).restore(text) == REFERENCES[:1]
    )
    assert fit_ungated_retriever("jaccard:ngram=none", threshold=0.61).restore(text) == text
    assert fit_ungated_retriever("jaccard:ngram=none", confidence=0.49).restore(text) == text


@pytest.mark.slow
def test_retriever_tuned_gates_correct_typos_and_preserve_clean_accuracy():
    options = {"train": toys.TRAIN * 2, "settings": "sae", "progress": False}
    report = td.evaluate(
        toys.score_sentiment,
        toys.TEST,
        defenses=["sse"],
        attacks=["random-insert:rate=0.3"],
        **options,
    )
    bare, defended = report.rows
    assert defended.clean_accuracy == 1
    assert defended.accuracy_fresh > bare.accuracy_fresh + 0.2


def test_oracle_disables_gates_and_is_labelled_in_outputs():
    oracle = td.JaccardDefender(toys.score_sentiment, oracle=True).fit(["I have a great pain"])
    assert oracle.name == "jaccard-oracle"
    assert oracle.restore(["I have no great pain"]) == ["I have a great pain"]
    with pytest.warns(td.ResultWarning, match="is an oracle"):
        report = td.evaluate(
            toys.score_sentiment,
            toys.TEST,
            defenses=["jaccard:oracle=true"],
            attacks=["random-insert"],
            settings="sae",
            progress=False,
        )
    assert report.config["oracles"] == ["jaccard:oracle=true"]
    assert report.rows[1].accuracy_fresh == 1 > report.rows[0].accuracy_fresh


def test_evaluate_warns_about_test_texts_among_references():
    leaking_defense = fit_ungated_retriever(
        "jaccard", [text for text, _ in toys.TEST[:5]], toys.score_sentiment
    )
    with pytest.warns(td.ResultWarning, match="5 of the 24 evaluated texts are among the ref"):
        td.evaluate(
            toys.score_sentiment,
            toys.TEST,
            defenses=[leaking_defense],
            settings="sae",
            progress=False,
        )


@pytest.mark.parametrize("name", ["jaccard", "cosine", "sse"])
def test_retriever_raises_without_references(name):
    with pytest.raises(NotFittedError, match="fit"):
        td.build_defense(name, predict_uniform)(["a text"])
    with pytest.raises(td.InputError, match="no reference texts"):
        td.build_defense(name, predict_uniform).fit(["", "?!"])


def test_sse_word_mode_matches_by_spelling_and_saves_that():
    fit_ungated_retriever("sse").save("saved")
    [verdict] = td.load_defense("saved", fit_ungated_retriever("jaccard").victim).inspect(
        ["pxaqin"]
    )
    # Four common letters in words of four and six.
    assert (verdict.reference, verdict.similarity) == ("pain", pytest.approx(2 * 4 / 10))
    [paper_verdict] = fit_ungated_retriever("sse:ngram=none").inspect(["pxaqin"])
    assert paper_verdict.similarity < 0.7
