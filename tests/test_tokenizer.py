"""Text cleaning, stop words and subwords."""

import html

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import IMPROVED_CONSTANTS, fit_on_examples, make_examples, make_tokenizer

import rnn_sentiment as rnn

clean_text = make_tokenizer(CLEAN_TEXT=True).cleaner


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Bags &amp; seats &#39;ok&#39;", "bags seats ok"),
        ("Good.<br />Bad", "good bad"),
        ("@Example_Air hi, mail a@b.org", "<user> hi mail a b org"),
        ("see https://example.com/a?b=1 or www.example.com", "see <link> or <link>"),
        ("awww.thanks", "aw thanks"),
        ("#NeverAgain #neveragain #FAIL", "never again neveragain fail"),
        ("so#USAirFail#iLoveIt #ОченьПлохо", "so us air fail i love it очень плохо"),
        ("JetBlue https://example.com/#TopStories", "jetblue <link>"),
        ("Flight 4471: 2 stars, $15", "flight 000 2 stars $ 15"),
        ("I don’t “like” it", "i don't like it"),
        ("late,again...why?!", "late again why ? !"),
        ("great😍👍🏽❤️ :) :-(", "great 😍 👍 ❤ :) :-("),
        ("(see below): 3:30, a:/b, x<30", "see below 3 30 a b x 30"),
        ("&lt;3 :D O_O", "<3 :d o_o"),
        ("Очень ПЛОХО!", "очень плохо !"),
        ("बहुत अच्छा।", "बहुत अच्छा"),
        ("很好。", "很 好"),
        ("cafe\u0301 ＯＫ soft\u00adware", "café ok software"),
        ("&#55357;", "\ufffd"),
        ("... --- ...", ""),
        pytest.param("&#" + "9" * 19_000 + ";", "000", id="long run of digits"),
    ],
)
def test_text_cleaner_gives_expected_tokens(text, tokens):
    assert clean_text(text) == tokens.split()


@pytest.mark.parametrize(
    "emoticon", r"(: =) :'( :/ ^_^ -_- <3 </3 :-/ :| ;-) >:( =] :\ >.< \o/".split()
)
@pytest.mark.parametrize("template", ["ok {} then", "ok{} then", "ok {}. then"])
def test_text_cleaner_keeps_emoticon_as_one_token(emoticon, template):
    assert clean_text(template.format(emoticon)) == ["ok", emoticon, "then"]


@given(st.text(st.characters(exclude_categories=[])))
def test_text_cleaner_tokens_are_encodable_and_have_no_whitespace(text):
    for token in clean_text(text):
        assert token.encode().decode().split() == [token]


@given(
    word=st.sampled_from(["good", "bad", "happy", "terrible", "cool", "love", "schön"]),
    repeat_counts=st.dictionaries(st.integers(0, 7), st.integers(3, 9), max_size=3),
)
def test_collapse_repeated_letters_recovers_lexicon_word(word, repeat_counts):
    lexicon = dict.fromkeys(["good", "god", "bad", "happy", "terrible", "cool", "love"], 1.0)
    elongated_word = "".join(
        letter * repeat_counts.get(index, 1) for index, letter in enumerate(word)
    )
    assert rnn.TextCleaner(rnn.EMOTICON_PATTERN, lexicon, use_tweet_rules=True)(
        elongated_word.upper()
    ) == [word]


def test_collapse_repeated_letters_ignores_double_letters_and_digits():
    assert clean_text("week 1000 sooo") == ["week", "000", "so"]


def test_emoji_valences_keys_are_unique_single_tokens():
    assert len(rnn.EMOJI_VALENCES) == len(rnn.POSITIVE_EMOJI + rnn.NEGATIVE_EMOJI) > 80
    for emoji in rnn.EMOJI_VALENCES:
        assert clean_text(f"ok{emoji}\N{VARIATION SELECTOR-16}") == ["ok", emoji]


def test_make_tokenizer_with_cleaning_keeps_negations():
    tokens = make_tokenizer(CLEAN_TEXT=True)("It is not good, I don’t like it")
    assert tokens == ["not", "good", "don't", "like"]


def test_extract_subwords_returns_word_and_character_ngrams():
    assert rnn.extract_subwords("bad", {}) == ["<bad>", "<ba", "bad", "ad>", "<bad", "bad>"]


def test_fit_improved_vocabulary_excludes_test_words():
    rows = make_examples([("good crew", "up"), ("bad food", "down"), ("zzz", "up"), ("zz", "down")])
    vocabulary = fit_on_examples(rows[:2], rows[2:], **IMPROVED_CONSTANTS).model.vocabulary
    assert "crew" in vocabulary.get_known_words()
    assert "<good crew>" in vocabulary.ngram_to_id
    assert not any("z" in entry for entry in vocabulary.ngram_to_id)


@given(
    words=st.lists(st.sampled_from(["wasn't", "happy", "&", "<3", '"ok"', "AT&T", ">:("])),
    escape_count=st.integers(1, 4),
)
def test_text_cleaner_decodes_text_that_was_escaped_several_times(words, escape_count):
    text = escaped_text = " ".join(words)
    for _ in range(escape_count):
        escaped_text = html.escape(escaped_text)
    assert clean_text(escaped_text) == clean_text(text)


@pytest.mark.parametrize("text", ["wasn&amp;#39;t happy", "wasn&#38;#39;t happy"])
def test_text_cleaner_keeps_negation_that_was_escaped_twice(text):
    assert clean_text(text) == ["wasn't", "happy"]
