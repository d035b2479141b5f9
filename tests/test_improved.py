"""The improved recipe and its lexicon."""

from itertools import pairwise

import pytest
import sklearn
import torch
from support import (
    CASES_DIRECTORY,
    FAST_CONSTANTS,
    IMPROVED_CONSTANTS,
    fit_classifier,
    fit_on_examples,
    make_examples,
    patch_constants,
    score_predictor,
)

import rnn_sentiment as rnn

LEXICON = {"great": 3.1, "lost": -1.4}


def test_fit_improved_small_file_trains_both_ensemble_members():
    classifier, test_examples = fit_classifier(**FAST_CONSTANTS | IMPROVED_CONSTANTS)
    for ensemble_weight in classifier.model.network_share.item(), 0, 1:
        classifier.model.network_share.fill_(ensemble_weight)
        assert score_predictor(classifier.predict, test_examples)["Macro-F1"] > 0.6


@pytest.mark.parametrize(("row_count", "expected_epochs"), [(300, 20), (9000, 7), (100_000, 3)])
def test_get_epoch_count_depends_on_row_count(row_count, expected_epochs):
    with patch_constants(**IMPROVED_CONSTANTS):
        assert rnn.get_epoch_count(row_count) == expected_epochs


# The weight is n / (n + 150 * mean_length), for n rows per class. These texts have 2 tokens.
@pytest.mark.parametrize(
    ("row_count", "expected_weight"), [(12, 6 / 306), (200, 1 / 4), (800, 1 / 2)]
)
def test_compute_ensemble_weight_grows_with_row_count_up_to_half(row_count, expected_weight):
    pairs = [("great crew", "up"), ("lost bag", "down")] * (row_count // 2)
    classifier = fit_on_examples(make_examples(pairs), **IMPROVED_CONSTANTS | {"EPOCHS": 1})
    assert classifier.model.network_share.item() == pytest.approx(expected_weight)


def test_fit_improved_class_weights_recall_rare_class():
    nouns = "seat tray door lamp screen window blind table".split()
    minority_rows = [(f"wobbly {noun}", "fault") for noun in nouns]
    majority_rows = [(f"wobbly {noun}", "fine") for noun in nouns * 2]
    majority_rows += [(f"steady {noun}", "fine") for noun in nouns * 12]
    classifier = fit_on_examples(make_examples(minority_rows + majority_rows), **IMPROVED_CONSTANTS)
    assert classifier.predict(text for text, _ in minority_rows) == ["fault"] * 8
    assert classifier.predict(f"steady {noun}" for noun in nouns) == ["fine"] * 8


def test_improved_optimizer_step_updates_only_subwords_in_batch():
    snapshots = []

    def take_snapshot(layer, inputs):
        if isinstance(layer, torch.nn.EmbeddingBag) and layer.training:
            snapshots.append((layer.weight.clone(), set(inputs[0].tolist())))

    rows = make_examples([("crew crew crew", "up"), ("bag bag bag", "down")] * 4)
    with torch.nn.modules.module.register_module_forward_pre_hook(take_snapshot):
        fit_on_examples(rows, **IMPROVED_CONSTANTS | {"EPOCHS": 2, "BATCH_SIZE": 1})
    assert len(snapshots) == 16 and not torch.equal(snapshots[0][0], snapshots[-1][0])
    for (before, batch_ids), (after, _) in pairwise(snapshots):
        updated_ids = (before != after).any(dim=1).nonzero().flatten().tolist()
        assert set(updated_ids) <= batch_ids


def test_improved_rnn_dropout_preserves_mean_embedding(monkeypatch):
    model = fit_on_examples(
        make_examples([("great", "up"), ("lost", "down")]), **IMPROVED_CONSTANTS
    ).model
    monkeypatch.setattr(model, "WORD_DROPOUT", 0)
    magnitudes = []
    model.cells[0].register_forward_pre_hook(
        lambda _, inputs: magnitudes.append(inputs[0].abs().mean())
    )
    for is_training in True, False:
        model.train(is_training)
        model([["great"]] * 500)
    assert magnitudes[0] != magnitudes[1] and magnitudes[0].item() == pytest.approx(
        magnitudes[1].item(), rel=0.05
    )


def test_fit_improved_shuffles_every_epoch():
    batches = []

    def record_batch(layer, inputs):
        if isinstance(layer, rnn.ImprovedRNN) and layer.training:
            batches.append(inputs[0])

    file_order = [[str(number)] for number in range(30)]
    rows = make_examples((word, "ab"[index % 2]) for index, [word] in enumerate(file_order))
    with torch.nn.modules.module.register_module_forward_pre_hook(record_batch):
        fit_on_examples(rows, **IMPROVED_CONSTANTS | {"EPOCHS": 2, "BATCH_SIZE": 10})
    first, second = sum(batches[:3], []), sum(batches[3:], [])
    assert sorted(first) == sorted(second) == sorted(file_order)
    assert first != file_order
    assert first != second


@pytest.mark.parametrize("class_count", [2, 200])
def test_fit_improved_supports_min_and_max_class_count(class_count):
    codes = [first + second for first in "abcdefghijklmno" for second in "pqrstuvwxyzabcd"]
    codes = codes[:class_count]
    rows = make_examples((f"{verb} {code}", code) for code in codes for verb in ("fix", "ask"))
    classifier = fit_on_examples(rows, **IMPROVED_CONSTANTS | {"EPOCHS": 2})
    assert classifier.predict(f"check {code}" for code in codes) == codes


@pytest.mark.parametrize("use_lexicon", [True, False])
def test_fit_improved_learns_class_from_emoticon(use_lexicon):
    data_constants = {
        "INPUTFILE_PATH": CASES_DIRECTORY / "emoticons.csv",
        "LABEL_COLUMN": "label",
        "SHUFFLE_SPLIT": True,
    }
    classifier, test_examples = fit_classifier(
        **FAST_CONSTANTS | IMPROVED_CONSTANTS | data_constants | {"USE_LEXICON": use_lexicon}
    )
    assert score_predictor(classifier.predict, test_examples)["Macro-F1"] > 0.95


def test_read_lexicon_sums_both_lexicons():
    # The valences come from the stub lexicons in conftest.py.
    lexicon = rnn.read_lexicon()
    assert [lexicon[word] for word in ("great", "lost", "roomy", "cramped")] == pytest.approx(
        [3.1, -1.4, 1, -1]
    )


def test_read_lexicon_includes_emoji():
    lexicon = rnn.read_lexicon()
    assert (lexicon["🥰"], lexicon["🤬"]) == (2.5, -2.5)


def test_extract_subwords_lexicon_word_adds_sign_and_valence():
    added = set(rnn.extract_subwords("lost", LEXICON)) - set(rnn.extract_subwords("lost", {}))
    assert added == {"<POSITIVE=False>", "<VALENCE=-1>"}


@pytest.mark.parametrize(
    ("text", "bin_count", "is_positive"),
    [
        ("great", 3, True),
        ("great but lost", 1, True),
        ("great great great", 6, True),
        ("not all that great", 2, False),
        ("not a b c great", 3, True),
    ],
)
def test_extract_text_features_encodes_one_feature_per_valence_bin(text, bin_count, is_positive):
    added = set(rnn.extract_text_features(text.split(), LEXICON)) - set(
        rnn.extract_text_features(text.split(), {})
    )
    assert added == {f"<SUM {bin_index} POSITIVE={is_positive}>" for bin_index in range(bin_count)}


def test_load_classifier_saved_lexicon_classifies_oov_words(tmp_path, monkeypatch):
    nouns = "crew seat food gate wifi lounge".split()
    rows = [(f"{word} {noun}", word) for noun in nouns for word in ("great", "awful")]
    rnn.save_classifier(
        fit_on_examples(make_examples(rows), **IMPROVED_CONSTANTS), tmp_path / "model.pt"
    )
    monkeypatch.delattr(rnn, "nltk")
    classifier = rnn.load_classifier(tmp_path / "model.pt")
    splendid, ghastly = classifier.predict_proba(["splendid trip", "ghastly trip"])[:, 1]
    assert splendid > 0.7 and ghastly < 0.3


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="an older scikit-learn")
def test_fit_improved_supports_sklearn_sparse_array_interface():
    with sklearn.config_context(sparse_interface="sparray"):
        classifier, test_examples = fit_classifier(**FAST_CONSTANTS | IMPROVED_CONSTANTS)
    assert score_predictor(classifier.predict, test_examples)["Macro-F1"] > 0.6
