"""Ablations: context managers that each disable one component of the improved recipe.

mock.patch.object fails on a name that no longer exists, and test_ablations.py checks that each one
changes the model.
"""

import contextlib
from unittest import mock

import nltk
import numpy as np
import torch

import rnn_sentiment as rnn


def filter_ngrams(name, is_kept):
    """Filter the n-grams that the script's function `name` returns."""
    function = getattr(rnn, name)
    return mock.patch.object(rnn, name, lambda *inputs: list(filter(is_kept, function(*inputs))))


def patch_ensemble_weight(ensemble_weight):
    fit_improved = rnn.fit_improved

    def fit_and_set_ensemble_weight(*inputs, **options):
        classifier = fit_improved(*inputs, **options)
        classifier.model.network_share.fill_(ensemble_weight)
        return classifier

    return mock.patch.object(rnn, "fit_improved", fit_and_set_ensemble_weight)


def disable_class_weights():
    original_fit = rnn.LinearNgramModel.fit
    return mock.patch.object(
        rnn.LinearNgramModel,
        "fit",
        lambda model, rows, class_weight_exponent: original_fit(model, rows, 0.0),
    )


def disable_opinion_lexicon():
    vader = nltk.sentiment.SentimentIntensityAnalyzer().lexicon
    return mock.patch.object(rnn, "read_lexicon", lambda: vader)


ABLATIONS = {
    "nothing": contextlib.nullcontext,
    "the lexicon": lambda: mock.patch.object(rnn, "read_lexicon", dict),
    "valence subwords": lambda: filter_ngrams(
        "extract_subwords", lambda p: not p.startswith(("<POS", "<VAL"))
    ),
    "summed valence": lambda: filter_ngrams(
        "extract_text_features", lambda f: not f.startswith("<SUM")
    ),
    "negation": lambda: mock.patch.object(rnn, "NEGATIONS", set()),
    "the Opinion Lexicon": disable_opinion_lexicon,
    "the linear model": lambda: patch_ensemble_weight(1),
    "the RNN": lambda: patch_ensemble_weight(0),
    "class balancing": disable_class_weights,
    "character n-grams": lambda: filter_ngrams("extract_subwords", rnn.is_word_ngram),
    "bigrams": lambda: filter_ngrams("extract_text_features", lambda f: f.startswith("<SUM")),
    "n-gram weighting": lambda: mock.patch.object(
        rnn, "compute_ngram_weights", lambda features, *_: np.ones(features.shape[1])
    ),
    "word dropout": lambda: mock.patch.object(rnn.ImprovedRNN, "WORD_DROPOUT", 0),
    "feature dropout": lambda: mock.patch.object(rnn.ImprovedRNN, "FEATURE_DROPOUT", 0),
    "learning-rate decay": lambda: mock.patch.object(torch.optim.lr_scheduler, "LinearLR"),
}
