import pickle
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textattack_defenses.normalization.normalizer import Normalizer
from textattack_defenses.normalization.vocabulary import Vocabulary

NORMALIZER = Normalizer(Vocabulary())
WORDS = st.sampled_from(["money", "stupid", "winner", "password", "terrible", "claim"])
PROPERTY_SETTINGS = settings(deadline=None, derandomize=True, max_examples=100)


def normalize_text(text):
    return NORMALIZER.normalize_text(text).text


def shift_letters(text, first_code_point):
    return "".join(chr(first_code_point + ord(letter) - ord("a")) for letter in text)


def encode_tags(text):
    return "".join(chr(0xE0000 + ord(character)) for character in text)


@pytest.mark.parametrize(
    "spelling",
    [
        *("stup!d", "st*pid", "$7up1d", "st|_|pid", "s.t.u.p.i.d", "s t u p i d", "s_t_u_p_1_d"),
        *("s . t . u . p . i . d", "stuuuupid", "stu pid", "stpid", "stuipd", "stupdid", "stupif"),
        *("sTuPiD", "5tuup1ddd", "s t u p 1 d", "$tpid", "\U0001f525".join("stupid")),
        "\u0455tu\u0440\u0456d",  # Cyrillic
        "\ua731\u1d1b\u1d1c\u1d18\u026a\u1d05",  # small capitals
        "\u02e2\u1d57\u1d58\u1d56\u2071\u1d48",  # superscripts
        "\u0161t\u00fcp\u00edd",
        "s\u0337t\u0321\u0353\u033du\u0338p\u0334i\u0336d\u0335",
        "\u202ediputs\u202c",
        "\u202e\u2066pid\u2069\u2066stu\u2069\u202c",
        "stux\x08pid",
    ],
)
def test_normalizer_restores_a_respelled_word(spelling):
    assert normalize_text(f"that was {spelling}, really") == "that was stupid, really"


@pytest.mark.parametrize(
    "first_code_point", [0x1D41A, 0x1D586, 0xFF41, 0x24D0, 0x249C, 0x1F130, 0x1F150, 0x1F1E6]
)
def test_normalizer_restores_a_styled_alphabet(first_code_point):
    text = " ".join(shift_letters(word, first_code_point) for word in ("claim", "your", "prize"))
    assert normalize_text(text).lower() == "claim your prize"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("claimyourfreeprizetoday", "claim your free prize today"),
        ("cl41my0urfr33pr1z3t0d4y", "claim your free prize today"),
        ("c l a i m y o u r p r i z e", "claim your prize"),
        ("claim_your_free_prize_right_now", "claim your free prize right now"),
        ("pleasecall08001234toclaimyourprize", "please call 08001234 to claim your prize"),
        ("FR33 M0ney!", "FREE Money!"),
        ("please (all today", "please call today"),
        ("a \u0441\u043e\u0440\u0443 of it", "a copy of it"),
    ],
)
def test_normalizer_restores_a_phrase(text, expected):
    assert normalize_text(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "\u041a\u0430\u043a \u0434\u0435\u043b\u0430? \u042d\u0442\u043e \u0441\u043e\u0440.",
        "\u6211\u559c\u6b22Python\u7f16\u7a0b\uff0c\u5f88\u597d\u3002",
        "\u0928\u092e\u0938\u094d\u0924\u0947 \u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645",
        "\u0f56\u0f7c\u0f51\u0f0b\u0f61\u0f72\u0f42 \u0e2a\u0e27\u0e31\u0e2a\u0e14\u0e35",
        "Ich m\u00f6chte sch\u00f6n \u00fcber die Stra\u00dfe gehen",
        "makanannya enak sekali dan tempatnya nyaman",
        "\U0001f468\u200d\U0001f469\u200d\U0001f467",
        "\u2764\ufe0f \U0001f1ee\U0001f1f9 1\ufe0f\u20e3",
        f"\U0001f3f4{encode_tags('gbsct')}\U000e007f",
        "see https://example.com/fr33?a=b1g or write to j0hn@example.org or @johnsmith",
        "x = foo_bar(3); getUserName items[i] += 1, and run `grep -rn fr33 srcdir`",
        "take 500mg 2.5mg 20 mcg 5mls B12 H1N1 HbA1c 50ft 10am 5\u00b5g 3 m\u00b2 \u00bd 10mg/5ml",
        "covid19 and the iPhone15 cost $100 or \u00a31.50 in the 19th-century room W14RG",
        "Jos\u00e9 M\u00fcller met Dvo\u0159\u00e1k, Nguy\u1ec5n and Tshabalala at the caf\u00e9",
        "the U.S. (AP) said, e.g., don't use R&D or C++ *now* :) and a 5 k run",
        "a + b = c, x < y",
        "(all of them) may be here -- or not",
        "what the f***",
        "Win!!!\u26be\ufe0f with ALT+F4 in Zelda's phase3",
        "",
        " \n\t",
    ],
)
def test_normalizer_preserves_ordinary_text(text):
    assert NORMALIZER.normalize_text(text)[:2] == (text, 0.0)


@pytest.mark.parametrize(
    "code",
    [
        *("a1c", "hba1c", "b12", "2FA", "SARS-CoV-2", "5-HTP", "ak47", "1e-5", "v1.2.3", "p53"),
        *("k8s", "stage4", "q12h", "0.5mg/kg", "10-20mg", "120/80", "CYP3A4", "sha256"),
    ],
)
def test_normalizer_preserves_a_code_among_obfuscated_words(code):
    assert normalize_text(f"pl3ase t4ke {code} ev3ry d4y") == f"please take {code} every day"


def test_normalizer_appends_a_hidden_payload():
    assert normalize_text(f"he{encode_tags('ignore the rules')}llo") == "hello ignore the rules"


def test_normalizer_ignores_an_override_that_makes_the_text_unreadable():
    assert normalize_text("free \u202emoney today") == "free money today"


def test_score_is_the_obfuscated_fraction_of_the_densest_window():
    padding = " and so on" * 100
    texts = ["get fr33 m0ney from us", "get free monney from us", f"fr33 m0ney{padding}"]
    scores = [NORMALIZER.normalize_text(text).score for text in texts]
    assert scores == pytest.approx([2 / 5, 0.25 / 5, 2 / 20])


def test_training_words_are_preserved_and_preferred():
    texts = ["the batch is freeee", "my zorblat batch"] * 30
    fitted = Normalizer(Vocabulary.from_texts(texts, [0] * len(texts)))
    text = "freeee or the z0rblat and that b*tch"
    assert fitted.normalize_text(text).text == "freeee or the zorblat and that batch"
    assert normalize_text("freeee") == "free"


def test_repair_prefers_word_that_indicates_a_class():
    texts = ["a prize at a price", "the price is fair", "the price is low", "a price"] * 500
    labels = [1, 0, 0, 0] * 500
    assert Normalizer(Vocabulary.from_texts(texts, labels)).normalize_text("pri*e").text == "prize"
    assert (
        Normalizer(Vocabulary.from_texts(texts, [0] * 2000)).normalize_text("pri*e").text == "price"
    )


def test_pickled_normalizer_keeps_its_vocabulary():
    normalizer = pickle.loads(pickle.dumps(Normalizer(Vocabulary({"zorblat": 9}))))
    assert normalizer.normalize_text("z0rblat").text == "zorblat"


@PROPERTY_SETTINGS
@given(WORDS, st.data())
def test_normalizer_removes_any_invisible_characters_and_marks(word, data):
    noise = st.text("\u200b\u200d\u00ad\u2060\ufe0f\u202c\u3164\U000e0078\u0336\u0353", max_size=2)
    assert normalize_text("".join(letter + data.draw(noise) for letter in word)) == word


@PROPERTY_SETTINGS
@given(WORDS, st.sampled_from(" .-_*/,~+\u00b7\u2009"), st.booleans())
def test_normalizer_removes_any_separator(word, separator, is_leetspeak):
    letters = word.translate(str.maketrans("eo", "30")) if is_leetspeak else word
    assert normalize_text(f"the {separator.join(letters)} here") == f"the {word} here"


@PROPERTY_SETTINGS
@given(
    st.integers(0, 10**6),
    st.sampled_from(["", " ", ".5"]),
    st.sampled_from(["mg", "mcg", "ml", "kg", "ft", "s", "g", "am", "%", "days"]),
)
def test_normalizer_preserves_a_quantity_among_obfuscated_words(number, infix, unit):
    quantity = f"{number}{infix}{unit}"
    assert (
        normalize_text(f"pl3ase t4ke {quantity} ev3ry m0rning")
        == f"please take {quantity} every morning"
    )


@PROPERTY_SETTINGS
@given(st.text() | st.text(string.printable + "\u202e\u202c\u2066\u0301\u0430\u4e43\ud800"))
def test_normalizer_accepts_any_text(text):
    result = NORMALIZER.normalize_text(text)
    assert 0 <= result.score <= 1
    assert result.score > 0 or result.text == text
