"""What the evasion threat models accept and reject."""

import pickle
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import textattack_defenses as td
from tests.support import toys
from textattack_defenses.attacks.evasion import alphabets
from textattack_defenses.attacks.evasion.respellings import (
    list_edits,
    list_minimal_respellings,
    sample_respelling,
)
from textattack_defenses.attacks.evasion.segments import Candidate, Replacement, SegmentedText
from textattack_defenses.attacks.evasion.threat_models import derive_threat_model
from textattack_defenses.attacks.evasion.transformations import (
    OBFUSCATION_NAMES,
    PADDING_NAMES,
    apply_transformation,
)
from textattack_defenses.attacks.spliced_text import SplicedText

PADDING_TEXTS = ["see you at lunch", "ok, cafe\u0301 later"]
BASE = td.ThreatModel(toys.SYNONYMS)
ANY = derive_threat_model("any", BASE, PADDING_TEXTS).perturbations
ORIGINAL = "a good film for 10 20 people today"

parts = st.one_of(
    st.text("abeilosIT10 .-'*_@!\u00e9\u0301\u200b\n", max_size=40),
    st.text(max_size=20),
    st.sampled_from([*toys.EDGE_CASE_TEXTS, ORIGINAL]),
)
texts = st.one_of(parts, st.tuples(parts, parts))
generators = st.integers(0, 2**32).map(np.random.default_rng)


@given(texts)
def test_obfuscations_contain_every_query_free_respelling(text):
    for name in OBFUSCATION_NAMES:
        perturbed = apply_transformation(name, text)
        assert td.Obfuscations().contains(text, perturbed), name
        assert ANY.contains(text, perturbed), name


@given(texts, st.sampled_from(PADDING_NAMES))
def test_padding_contains_every_query_free_padding(text, name):
    perturbed = apply_transformation(name, text, PADDING_TEXTS)
    assert td.Padding(PADDING_TEXTS).contains(text, perturbed)
    assert ANY.contains(text, perturbed)


@given(texts, generators)
def test_sets_contain_random_respellings_and_their_compositions(text, generator):
    segmented = SegmentedText(text)
    words = {index: segmented.segments[index] for index in segmented.word_indices}
    replacements = {i: Replacement(sample_respelling(word, generator)) for i, word in words.items()}
    for index in segmented.space_indices:
        replacements[index] = Replacement(str(generator.choice(["", *alphabets.SPACERS])))
    assert td.Obfuscations().contains(text, segmented.render(Candidate(replacements)))
    for index in segmented.word_indices[:1]:
        replacements[index] = Replacement(sample_respelling(words[index], generator, edit=True))
    composed = Candidate(replacements, ("lunch", "ok,"), ("cafe\u0301",))
    assert ANY.contains(text, segmented.render(composed))


@given(texts, st.data())
def test_character_edits_contain_every_listed_edit(text, data):
    segmented = SegmentedText(text)
    for index in segmented.word_indices[-1:]:
        word = segmented.segments[index]
        for edit in list_edits(word, data.draw(st.integers(0, 2 * len(word))), "a *\u03bb"):
            perturbed = segmented.render(Candidate({index: Replacement(edit)}))
            assert td.CharacterEdits().contains(text, perturbed)
            assert ANY.contains(text, perturbed)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("zero-width", "o\u200bk t\u200be\u200ba"),
        ("bold", "\U0001d428\U0001d424 \U0001d42d\U0001d41e\U0001d41a"),
        ("small-capitals", "\u1d0f\u1d0b \u1d1b\u1d07\u1d00"),
        ("bidi", "\u202eko\u202c \u202eaet\u202c"),
        ("masked", "ok t*a"),
        ("spaced", "o.k t.e.a"),
        ("joined", "oktea"),
    ],
)
def test_transformation_gives_expected_text(name, expected):
    assert apply_transformation(name, "ok tea") == expected


@pytest.mark.parametrize(
    ("replacement", "expected_sets"),
    [
        ("film", "characters obfuscation padding any"),
        ("f1lm", "characters obfuscation any"),
        ("f*lm", "characters obfuscation any"),
        ("fi lm", "characters obfuscation any"),
        ("flim", "characters any"),
        ("fim", "characters any"),
        ("f.i.l.m", "obfuscation any"),
        ("fiiiilm", "obfuscation any"),
        ("f!1m", "obfuscation any"),
        ("f\u200bilm", "obfuscation any"),
        ("movie", "any"),
        ("m0v!e", "any"),
        ("", ""),
        ("****", ""),
        ("f**m", ""),
        ("ph!lm", ""),
        ("f * l m", ""),
        ("f 1 lll m", ""),
        ("mlif", ""),
        ("\u202efilm\u202c", ""),
        ("f" + "\u0301" * 4 + "ilm", ""),
        ("f" + "i" * 9 + "lm", ""),
        ("".join(chr(0xE0000 + ord(letter)) for letter in "film"), ""),
        ("book", ""),
        ("lunch film", ""),
    ],
)
def test_contains_accepts_a_replacement_in_the_expected_sets_only(replacement, expected_sets):
    text = ORIGINAL.replace("film", replacement)
    actual = [
        name
        for name in ("characters", "obfuscation", "padding", "any")
        if not derive_threat_model(name, BASE, PADDING_TEXTS).find_violations(
            SplicedText.from_text(ORIGINAL), SplicedText.from_text(text), 1
        )
    ]
    assert actual == expected_sets.split()


@pytest.mark.parametrize("numbers", ["1020", "100 20", "10 2", "10.20"])
def test_obfuscations_reject_changed_numbers(numbers):
    assert not td.Obfuscations().contains(ORIGINAL, ORIGINAL.replace("10 20", numbers))


@pytest.mark.parametrize("perturbations", [td.CharacterEdits(), ANY])
def test_contains_limits_edits_to_a_quarter_of_the_words(perturbations):
    assert perturbations.contains(ORIGINAL, "a gxod fxlm for 10 20 people today")
    assert not perturbations.contains(ORIGINAL, "a gxod fxlm for 10 20 pxople today")
    assert not perturbations.contains(ORIGINAL, ORIGINAL[1:])


def test_any_evasion_limits_synonyms_and_edits_separately():
    assert ANY.contains("good film to see", "lunch f!ne film to sxe ok,")
    assert not ANY.contains("good film to see", "fine movie to see")


@pytest.mark.parametrize("perturbations", [td.Padding(PADDING_TEXTS), ANY])
def test_contains_limits_padding_to_600_known_words_over_all_parts(perturbations):
    pair = ("good film", "see you")
    assert perturbations.contains(pair, ("at " * 300 + "good film", "see you" + " you" * 300))
    assert not perturbations.contains(pair, ("at " * 301 + "good film", "see you" + " you" * 300))
    assert not perturbations.contains(pair, ("good film", "see you unknown"))
    assert not perturbations.contains(pair, "good film see you")


@pytest.mark.parametrize("text", ["a" * 3000, "a " * 1500])
def test_contains_handles_long_repetitive_text(text):
    assert ANY.contains(text, apply_transformation("spaced", text) + " lunch")
    assert not td.Obfuscations().contains(text, text + "b")


def test_homoglyph_table_extends_beyond_nfkc():
    for source in ("name", "glyph"):
        characters = "".join(alphabets.load_homoglyphs(source).values())
        assert sum(not unicodedata.normalize("NFKD", c)[0].isascii() for c in characters) > 100


@pytest.mark.parametrize("name", ["characters", "obfuscation", "padding", "any"])
def test_derive_threat_model_keeps_the_budget_and_reuses_its_set(name):
    derived = derive_threat_model(name, replace(BASE, query_budget=7), PADDING_TEXTS)
    assert (derived.query_budget, derived.max_perturbed) == (7, None)
    assert derive_threat_model(name, derived).perturbations is derived.perturbations
    assert pickle.loads(pickle.dumps(derived)).describe() == derived.describe()


def test_derive_threat_model_describes_other_padding_texts_differently():
    first, second = (derive_threat_model("padding", BASE, [text]) for text in PADDING_TEXTS)
    assert first.describe() != second.describe()


@pytest.mark.parametrize("name", ["padding", "any"])
@pytest.mark.parametrize("padding_texts", [[], [" ", "\u200b"]])
def test_derive_threat_model_requires_padding_texts(name, padding_texts):
    with pytest.raises(td.InputError, match="`padding_texts` has no words"):
        derive_threat_model(name, BASE, padding_texts)


@given(st.text("abcilmsoIT10", min_size=1, max_size=8))
def test_obfuscations_contain_every_minimal_respelling(word):
    assert all(td.Obfuscations().contains(word, text) for text in list_minimal_respellings(word))
