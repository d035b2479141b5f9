"""The improved recipe on the real Tweets.csv, with NLTK's real lexicons."""

import os
import re
from pathlib import Path

import pytest
from support import CASES_DIRECTORY, USER_NLTK_PATHS, read_csv, run_script

import rnn_sentiment as rnn

LEXICON_ZIPS = "sentiment/vader_lexicon.zip", "corpora/opinion_lexicon.zip"


@pytest.fixture(scope="module")
def improved_run(tweets_path, tmp_path_factory):
    """Return the run's standard output and its classifier."""
    if not all(any(Path(f, name).exists() for f in USER_NLTK_PATHS) for name in LEXICON_ZIPS):
        pytest.skip("needs NLTK's lexicons, which a run with IMPROVED = True downloads")
    directory = tmp_path_factory.mktemp("airline")
    environment = {"NLTK_DATA": os.pathsep.join(USER_NLTK_PATHS)}
    result = run_script(directory, environment, IMPROVED=True, INPUTFILE_PATH=str(tweets_path))
    assert "USE_LEXICON=True" in result.stdout, result.stderr
    return result.stdout, rnn.load_classifier(directory / "data/output/model.pt")


def test_fit_improved_on_airline_tweets_beats_tfidf_baseline(improved_run):
    report, _ = improved_run
    accuracy, f1 = map(float, re.findall(r"^(?:Accuracy|Macro-F1): (\S+)", report, re.M))
    # One seed varies by 0.2 points. The benchmark's `seeds` part measures the mean of five.
    assert accuracy > 0.855 and f1 > 0.765


def test_predict_classifies_emoji_repeated_letters_and_hashtags(improved_run):
    _, classifier = improved_run
    expected = {
        row["text"]: row["label"] for row in read_csv(CASES_DIRECTORY / "tweet_language.csv")
    }
    expected |= {"my trip 🤢": "negative", "my trip 👏🏽": "positive", "so haaaappyyy": "positive"}
    expected |= {"my trip #TotalDisaster": "negative", "terrrrible trip": "negative"}
    assert dict(zip(expected, classifier.predict(expected), strict=True)) == expected


def test_predict_proba_returns_class_priors_for_other_alphabets(improved_run):
    _, classifier = improved_run
    texts = (CASES_DIRECTORY / "oov_predict.txt").read_text(encoding="utf-8").splitlines()
    assert classifier.predict_proba(texts).max(axis=1) == pytest.approx([4972 / 9000] * 2)
