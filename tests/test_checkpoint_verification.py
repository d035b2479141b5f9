"""Reference outputs: loading detects source edits, and tolerates rounding errors."""

import json

import pytest
import torch
from support import (
    FAST_CONSTANTS,
    I2H_SOURCE,
    IMPROVED_CONSTANTS,
    MODEL_CONSTANTS,
    SAMPLE_PATH,
    edit_constants,
    fit_classifier,
    fit_on_examples,
    make_examples,
    read_csv,
    replace_once,
)

import rnn_sentiment as rnn

TANH_EDIT = "self.activation(self.i2h(combined))", "torch.tanh(self.i2h(combined))"
SHORTER_SUBWORDS_EDIT = "for ngram_length in 3, 4, 5:", "for ngram_length in 3, 4:"
EDITS = {
    "tanh": ("linear", TANH_EDIT),
    "no stemming": ("linear", ("[stem_word(word) for word in words]", "words")),
    "other weights": ("linear", (I2H_SOURCE, f"nn.Sequential({I2H_SOURCE}, nn.Tanh())")),
    "forward raises": ("linear", ("torch.cat((embedding, hidden), dim=1)", "embedding")),
    "shorter subwords": ("improved", SHORTER_SUBWORDS_EDIT),
    "other margin scale": ("improved", ("MARGIN_SCALE = 3.0", "MARGIN_SCALE = 2.0")),
}


def load_with_patched_source(path, old, new):
    namespace = {"__name__": "builtins"}  # so that nothing is run
    exec(replace_once(edit_constants(), old, new), namespace)
    return namespace["load_classifier"](path)


@pytest.fixture
def save_checkpoint(tmp_path):
    def save_checkpoint(classifier):
        rnn.save_classifier(classifier, tmp_path / "model.pt")
        return tmp_path / "model.pt"

    return save_checkpoint


@pytest.mark.parametrize("edit", EDITS)
def test_load_classifier_source_edit_that_changes_outputs_raises(save_checkpoint, edit):
    name, change = EDITS[edit]
    path = save_checkpoint(fit_classifier(**FAST_CONSTANTS | MODEL_CONSTANTS[name])[0])
    with pytest.raises(ValueError, match="script differs .* Undo the edit .* train again"):
        load_with_patched_source(path, *change)


@pytest.mark.parametrize(
    ("recipe", "change"), [({}, TANH_EDIT), (IMPROVED_CONSTANTS, SHORTER_SUBWORDS_EDIT)]
)
def test_load_classifier_detects_source_edit_for_non_english_model(save_checkpoint, recipe, change):
    rows = make_examples([("очень хороший рейс", "up"), ("потеряли мой багаж", "down")] * 4)
    with pytest.raises(ValueError, match="script differs"):
        load_with_patched_source(save_checkpoint(fit_on_examples(rows, **recipe)), *change)


def test_load_classifier_accepts_edit_to_training_code(save_checkpoint):
    classifier, _ = fit_classifier(**FAST_CONSTANTS)
    loaded = load_with_patched_source(
        save_checkpoint(classifier), "foreach=False)", "momentum=0.9)"
    )
    assert (loaded.predict_proba("great crew") == classifier.predict_proba("great crew")).all()


def test_load_classifier_restores_disabled_stemming(save_checkpoint):
    classifier, _ = fit_classifier(**FAST_CONSTANTS)
    classifier.tokenizer.use_stemming = False
    assert rnn.load_classifier(save_checkpoint(classifier)).tokenizer("flying") == ["flying"]


def test_load_classifier_tolerates_small_weight_noise(save_checkpoint, classifier):
    path = save_checkpoint(classifier)
    checkpoint, generator = torch.load(path), torch.Generator().manual_seed(0)
    for name, weight in checkpoint["weights"].items():
        noise = 1e-5 * torch.randn(weight.shape, generator=generator)
        checkpoint["weights"][name] = weight * (1 + noise)
    torch.save(checkpoint, path)
    expected = classifier.predict_proba("great crew")
    assert rnn.load_classifier(path).predict_proba("great crew") == pytest.approx(expected, 1e-3)


def test_make_reference_texts_contains_no_training_text(save_checkpoint, classifier):
    reference_outputs = json.loads(torch.load(save_checkpoint(classifier))["details"])["probes"]
    rows = [classifier.tokenizer(row["text"]) for row in read_csv(SAMPLE_PATH)]
    assert len(reference_outputs["tokens"]) == 7
    assert not any(tokens in rows for tokens in reference_outputs["tokens"])


def test_make_reference_texts_small_vocabulary_contains_no_training_text(save_checkpoint):
    # Taking every fifth word from a cycle of four words would keep their original order.
    examples = make_examples([("zebra yak", "up"), ("lost bag", "down")] * 4)
    checkpoint = torch.load(save_checkpoint(fit_on_examples(examples, EPOCHS=1)))
    reference_texts = " | ".join(json.loads(checkpoint["details"])["probes"]["texts"])
    assert "zebra" in reference_texts
    assert "zebra yak" not in reference_texts and "lost bag" not in reference_texts
