"""Tweet sentiment with a hand-rolled RNN, after Dipika Baad's 2019 blog post.

Edit the constants, and run `python rnn_sentiment.py`.
Part 1 is the post. It calls the other parts, but you can follow it without reading them.
1. The post: tokens, vocabulary, the RNN, its training loop, and evaluation
2. Its suggested extensions: text cleaning, padded batches, gated cells
3. The improved recipe: an ensemble of a bidirectional RNN and a linear model
4. Inference: calibration, checkpoints, batch prediction
5. Input: downloads, normalization, the CSV reader, the split
6. Output: the report, the figure, the CSV writer, atomic writes and backups
7. Entry point: validation of the constants, and main
"""

# The recipe. In `64 if IMPROVED else 50`, 64 is the improved recipe's value and 50 the post's.
IMPROVED = False  # True: a far more accurate model, for real use
SEED = 0  # random seed; on one machine, the same seed gives the same result
EMBEDDING_DIM = 64 if IMPROVED else 50  # embedding dimension: the length of each word's vector
HIDDEN_DIM = 32 if IMPROVED else 10  # size of the hidden state, which encodes the earlier words
EPOCHS = None if IMPROVED else 30  # passes over the training set; None: 3 to 20, by its size
LEARNING_RATE = 0.01 if IMPROVED else 0.001  # step size of each weight update
BATCH_SIZE = 64 if IMPROVED else 1  # texts per weight update; 64 is far faster than 1
# "linear", "tanh" and "relu" use the class RNN. "gru" and "lstm" use torch's own cells.
CELL = "lstm" if IMPROVED else "linear"
REMOVE_STOP_WORDS = False if IMPROVED else True  # remove frequent words such as "the" and "was"
CLEAN_TEXT = True if IMPROVED else False  # normalize URLs, handles, numbers and punctuation
USE_LEXICON = IMPROVED  # add features from NLTK's lexicons of positive and negative words

# Data. Paths are relative to the working directory. Write them with /, on Windows too.
INPUTFILE_PATH = "data/twitter-airline-sentiment/Tweets.csv"  # a labelled CSV
TEXT_COLUMN = "text"  # column name, or column number from 1 if the file has no header
LABEL_COLUMN = "airline_sentiment"  # likewise, for the column of true labels
ENCODING = "utf-8-sig"  # of INPUTFILE_PATH; Excel's plain "CSV" is often "cp1252"
TRAIN_SIZE = 9000  # row count, or a fraction such as 0.8; the rest is the test set
SHUFFLE_SPLIT = False  # True: a random split that keeps the class proportions (stratified)
REFIT = False  # True: after testing, train again on all rows, and save that model
OUTPUT_DIR = "data/output"  # directory for model.pt and the other output files
PREDICT_PATH = None  # a .csv or .txt to label with OUTPUT_DIR/model.pt, instead of training
PREDICT_ENCODING = "utf-8-sig"  # of PREDICT_PATH
DATA_URL = "https://raw.githubusercontent.com/dipikabaad/Sentiment_Classification_with_RNN/eef8c6a90e8e47ccabc2b07999a499cb8f5f6517/Tweets.csv"

import array
import csv
import filecmp
import html
import io
import json
import math
import os
import random
import re
import secrets
import socket
import statistics
import sys
import textwrap
import unicodedata
import warnings
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache, partial
from itertools import chain, cycle, islice, pairwise
from multiprocessing import parent_process
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

import nltk.sentiment
import numpy as np
import scipy.sparse
import scipy.stats
import torch
from sklearn import metrics
from sklearn.svm import LinearSVC
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

__version__ = "4.0.0"

# --- 1. The post ---

# Step 1. Tokenize: split each tweet into tokens, here its words.

# NLTK's English stop words as they were for the post. Its list has grown since.
STOP_WORDS = """
    a about above after again against ain all am an and any are aren aren't as at be because been
    before being below between both but by can couldn couldn't d did didn didn't do does doesn
    doesn't doing don don't down during each few for from further had hadn hadn't has hasn hasn't
    have haven haven't having he her here hers herself him himself his how i if in into is isn isn't
    it it's its itself just ll m ma me mightn mightn't more most mustn mustn't my myself needn
    needn't no nor not now o of off on once only or other our ours ourselves out over own re s same
    shan shan't she she's should should've shouldn shouldn't so some such t than that that'll the
    their theirs them themselves then there these they this those through to too under until up ve
    very was wasn wasn't we were weren weren't what when where which while who whom why will with
    won won't wouldn wouldn't y you you'd you'll you're you've your yours yourself yourselves
""".split()

Tokens = list[str]
STEMMER = nltk.PorterStemmer()


@lru_cache(maxsize=100_000)  # words repeat, and stemming is slow
def stem_word(word: str) -> str:
    return sys.intern(STEMMER.stem(word))  # interned strings make dict lookups faster


class Example(NamedTuple):
    """One labelled row of the file."""

    row_number: int  # 1 for the first row of data
    text: str
    label: str


@dataclass
class Tokenizer:
    """Converts "Flying with delays" to ["fli", "delay"]. Stemming removes a word's suffix."""

    stop_words: frozenset[str]
    cleaner: "TextCleaner | None"  # the post has none; see part 2
    use_stemming: bool

    def __call__(self, text: str) -> Tokens:
        if self.cleaner:
            words = self.cleaner(text)
        else:
            # The post splits on one space, so "late!" is not "late", and "" can be a token.
            words = text.lower().split(" ")
        if self.stop_words:
            words = [word for word in words if word not in self.stop_words]
        if self.use_stemming:
            words = [stem_word(word) for word in words]
        return words


# Step 2. Build the vocabulary, which maps tokens to ids.

Vocabulary = dict[str, int]


def build_vocabulary(texts: Iterable[Tokens]) -> Vocabulary:
    """Map each unique token to an id, in order of first occurrence."""
    all_words = chain.from_iterable(texts)
    unique_words = dict.fromkeys(all_words)  # like a set, but it keeps the order
    return {word: index for index, word in enumerate(unique_words)}


# Step 3. Define the network.


def identity(hidden: Tensor) -> Tensor:
    return hidden


# The post's text describes tanh and relu, but its code has no activation.
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": identity,
    "tanh": torch.tanh,
    "relu": torch.relu,
}


class RNN(nn.Module):
    """Processes one token per time step, and carries a hidden state from each step to the next."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        class_count: int,
        embedding_dim: int,
        hidden_dim: int,
        cell: str,
    ) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.hidden_dim = hidden_dim
        # With sparse=True, the gradient covers only the batch's tokens, which gives most of the
        # speed. Set it to False for Adam, momentum, weight decay or gradient clipping.
        self.word_embeddings = nn.Embedding(len(vocabulary), embedding_dim, sparse=True)
        self.i2h = nn.Linear(embedding_dim + hidden_dim, hidden_dim)  # input to hidden state
        self.i2o = nn.Linear(embedding_dim + hidden_dim, class_count)  # input to output
        self.activation = ACTIVATIONS[cell]

    def init_hidden(self, text_count: int) -> Tensor:
        """Return the initial hidden state."""
        return torch.zeros(text_count, self.hidden_dim)

    def step(self, embedding: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Run one time step. Return `combined`, the input of i2o, and the next hidden state."""
        combined = torch.cat((embedding, hidden), dim=1)  # [texts, embedding + hidden]
        hidden = self.activation(self.i2h(combined))
        return combined, hidden

    def forward(self, texts: list[Tokens]) -> Tensor:
        """Return the log-probability of each class, as [texts, classes]."""
        word_ids, lengths = encode_batch(texts, self.vocabulary)  # [words, texts]
        embeddings = self.word_embeddings(word_ids)  # [words, texts, embedding]
        hidden = self.init_hidden(len(texts))

        # Text t has lengths[t] tokens, and its later time steps are padding. Padding occurs even
        # with BATCH_SIZE = 1, since evaluation and prediction are always batched.
        history = []
        for embedding in embeddings.unbind():
            combined, hidden = self.step(embedding, hidden)
            history.append(combined)

        # As in the post, the output layer takes the last embedding and the hidden state before it.
        scores = self.i2o(at_last_word(history, lengths))  # logits: unnormalized log-probabilities
        return torch.log_softmax(scores, dim=1)


def encode_batch(texts: list[Tokens], vocabulary: Vocabulary) -> tuple[Tensor, list[int]]:
    """Return the padded token ids, as [words, texts], and each text's length without padding.

    Out-of-vocabulary (OOV) tokens are skipped. Padding follows a text's last token, so it cannot
    affect the hidden state at that token, and needs no mask.
    """
    id_sequences = [[vocabulary[word] for word in text if word in vocabulary] for text in texts]
    lengths = [len(sequence) for sequence in id_sequences]
    step_count = max(lengths) or 1  # a batch of empty texts still needs one time step
    word_ids = np.zeros((step_count, len(texts)), dtype=np.int64)
    for text_index, sequence in enumerate(id_sequences):
        word_ids[: len(sequence), text_index] = sequence
    return torch.from_numpy(word_ids), lengths


def at_last_word(history: Sequence[Tensor], lengths: list[int]) -> Tensor:
    """Select each text's row at its last token, from one [texts, features] tensor per step."""
    if min(lengths) == len(history):  # nothing was padded
        return history[-1]
    zero_rows = torch.zeros_like(history[0])
    all_rows = torch.cat([zero_rows, *history])  # [(steps + 1) * texts, features]
    # Text t after n tokens is row n * text_count + t. One flat index is faster than two.
    text_count = len(lengths)
    last_row_indices = np.array(lengths) * text_count + np.arange(text_count)
    return all_rows.index_select(0, torch.from_numpy(last_row_indices))


def build_network(
    vocabulary: Vocabulary, class_count: int, embedding_dim: int, hidden_dim: int, cell: str
) -> "RNN | GatedRNN":
    """Build the model for both training and loading. Pass any new argument of RNN here."""
    if cell in GATED_CELLS:  # "gru" and "lstm"; see part 2
        return GatedRNN(vocabulary, class_count, embedding_dim, hidden_dim, cell)
    return RNN(vocabulary, class_count, embedding_dim, hidden_dim, cell)


def predict_log_proba(model: nn.Module, texts: list[Tokens]) -> Tensor:
    """Return the model's log-probabilities, as [texts, classes], without tracking gradients."""
    model.eval()
    with torch.inference_mode():
        return run_in_batches(model, texts)


# Step 4. Train the network.

Losses = dict[str, list[float]]  # for "training" and for "test", the mean loss in each epoch


class Dataset(NamedTuple):
    """Tokenized texts with their targets, such as the training set or the test set."""

    texts: list[Tokens]
    targets: Tensor  # the index of each text's class


# A batch is a small Dataset, for a single update. The post's batches hold one text each.
Batch = Dataset


def build_dataset(examples: list[Example], tokenizer: Tokenizer, classes: list[str]) -> Dataset:
    texts = [tokenizer(example.text) for example in examples]
    targets = [classes.index(example.label) for example in examples]
    return Dataset(texts, torch.tensor(targets))


Optimizer: TypeAlias = "torch.optim.Optimizer | ImprovedOptimizer"  # the second is in part 3


def train_one_epoch(model: nn.Module, optimizer: Optimizer, batches: list[Batch]) -> float:
    """Update the weights once per batch, and return the mean loss per text."""
    # Summing the loss gives a text the same weight at any batch size. It also makes the gradient
    # large, so gradient clipping at the usual max_norm=1.0 would shrink the updates too much.
    loss_function = nn.NLLLoss(reduction="sum")
    total_loss = 0.0
    model.train()
    for batch in tqdm(batches, leave=False, disable=None):  # a progress bar, in a terminal only
        optimizer.zero_grad()
        loss = loss_function(model(batch.texts), batch.targets)
        loss.backward()  # backpropagation through time: autograd reverses the loop over tokens
        optimizer.step()
        total_loss += loss.item()
    return total_loss / sum(len(batch.texts) for batch in batches)


def subsample_dataset(test_set: Dataset, max_rows: int = 6000) -> Dataset:
    """Return at most max_rows evenly spaced rows, which is enough to monitor the test loss."""
    stride = len(test_set.texts) // max_rows + 1
    return Dataset(test_set.texts[::stride], test_set.targets[::stride])


def get_epoch_count(row_count: int) -> int:
    """Return EPOCHS or, if it is None, enough epochs for target_update_count weight updates."""
    if EPOCHS is not None:
        return EPOCHS
    target_update_count = 900
    min_epochs, max_epochs = 3, 20  # more would only overfit a small file
    updates_per_epoch = math.ceil(row_count / BATCH_SIZE)
    epochs = math.ceil(target_update_count / updates_per_epoch)
    return min(max(epochs, min_epochs), max_epochs)


def train_model(
    model: nn.Module,
    optimizer: Optimizer,
    epochs: int,
    get_batches: Callable[[], list[Batch]],
    test_set: Dataset,
) -> Losses:
    """Train for `epochs` epochs. The test loss is monitored, but never affects the weights."""
    test_subset = subsample_dataset(test_set)
    losses: Losses = defaultdict(list)
    for epoch in range(1, epochs + 1):
        training_loss = train_one_epoch(model, optimizer, get_batches())
        if not math.isfinite(training_loss):
            raise DivergenceError(
                f"Training diverged in epoch {epoch}: loss={training_loss} with "
                f"{LEARNING_RATE=}. {DIVERGENCE_HINT}"
            )
        losses["training"].append(training_loss)
        progress = f"Epoch {epoch}/{epochs}, training loss {training_loss:.4f}"

        if test_subset.texts:
            log_probs = predict_log_proba(model, test_subset.texts)
            test_loss = functional.nll_loss(log_probs, test_subset.targets).item()
            losses["test"].append(test_loss)
            progress += f", test loss {test_loss:.4f}"
        print_to_stderr(progress)
    return losses


# Step 5. Predict.


@dataclass
class Classifier:
    """A trained model with the tokenizer, classes and calibration that prediction needs."""

    tokenizer: Tokenizer
    model: "Network"  # an RNN, or one of the networks in parts 2 and 3
    classes: list[str]
    training_vocabulary: Vocabulary  # the tokens that the model was trained on, and lexicon words
    losses: Losses
    calibration: "Calibration"  # its test metrics and softmax temperature; see part 4
    constants: dict[str, Any] = field(default_factory=dict)  # their values when it was trained

    def __repr__(self) -> str:
        return f"<Classifier: {type(self.model).__name__}, {len(self.classes)} classes>"

    def predict(self, texts: Iterable[str]) -> list[str]:
        """Return the most probable class of each text."""
        return self.get_argmax_labels(self.predict_proba(texts))

    def predict_proba(self, texts: Iterable[str]) -> np.ndarray:
        """Return the probabilities, as [texts, classes], with columns in the order of `classes`."""
        tokenized_texts = [self.tokenizer(text) for text in validate_texts(texts)]
        if not tokenized_texts:
            return np.empty((0, len(self.classes)))
        log_probs = predict_log_proba(self.model, tokenized_texts)
        return compute_probabilities(self, tokenized_texts, log_probs)

    def get_argmax_labels(self, probabilities: np.ndarray) -> list[str]:
        return [self.classes[index] for index in probabilities.argmax(axis=1)]


# Step 6. Run the steps in order, and evaluate the model.


def seed_generators() -> None:
    """Seed torch, which initializes the weights, and random and numpy for code that you add."""
    torch.manual_seed(SEED)
    random.seed(SEED)
    np.random.seed(SEED)


def fit_post(train_examples: list[Example], test_examples: list[Example]) -> Classifier:
    """Train by the post's recipe."""
    tokenizer = make_tokenizer(use_stemming=True, lexicon={})
    classes = sort_classes(example.label for example in train_examples)
    train_set = build_dataset(train_examples, tokenizer, classes)
    test_set = build_dataset(test_examples, tokenizer, classes)

    # The post's vocabulary includes the test set's tokens, though their embeddings stay random.
    vocabulary = build_vocabulary(train_set.texts + test_set.texts)
    training_vocabulary = build_vocabulary(train_set.texts)

    model = build_network(vocabulary, len(classes), EMBEDDING_DIM, HIDDEN_DIM, CELL)
    # foreach=False is only for speed: it skips torch's choice of implementation at every update.
    optimizer = torch.optim.SGD(model.parameters(), lr=LEARNING_RATE, foreach=False)
    batches = make_batches(train_set, BATCH_SIZE)  # the same in every epoch: no shuffling
    epochs = get_epoch_count(len(train_examples))
    losses = train_model(model, optimizer, epochs, lambda: batches, test_set)
    return Classifier(tokenizer, model, classes, training_vocabulary, losses, Calibration())


def compute_metrics(y_true: list[str], y_pred: list[str]) -> dict[str, float]:
    """Return accuracy and macro-F1, the unweighted mean F1 score of the classes in y_true."""
    accuracy = metrics.accuracy_score(y_true, y_pred)
    macro_f1 = metrics.f1_score(y_true, y_pred, labels=sorted(set(y_true)), average="macro")
    return {"Accuracy": float(accuracy), "Macro-F1": float(macro_f1)}


class EvaluationResult(NamedTuple):
    """A classifier's predictions and metrics on the test set."""

    test_examples: list[Example]
    predictions: list["Prediction"]  # one per test example
    confusion_matrix: np.ndarray  # [true class, predicted class]
    test_metrics: dict[str, float]  # accuracy and macro-F1


def evaluate_classifier(
    classifier: Classifier, test_examples: list[Example], texts: list[Tokens], log_probs: Tensor
) -> EvaluationResult:
    """Convert the test set's log_probs to predictions, and compare them with the true labels."""
    predictions = list(make_predictions(classifier, texts, log_probs))
    y_pred = [prediction.label for prediction in predictions]
    y_true = [example.label for example in test_examples]
    confusion_matrix = metrics.confusion_matrix(y_true, y_pred, labels=classifier.classes)
    test_metrics = compute_metrics(y_true, y_pred)
    return EvaluationResult(test_examples, predictions, confusion_matrix, test_metrics)


def run_training() -> Classifier:
    """Load, split, train, calibrate, evaluate, save and report. main() calls this."""
    seed_generators()
    job = find_or_download_data()
    examples = read_examples(job.input_path)
    train_examples, test_examples = split_examples(examples, job.train_size)
    check_output_paths(job.output_directory, TRAINING_OUTPUTS)
    lexicon = read_lexicon() if USE_LEXICON else {}  # only the improved recipe uses it
    constants = get_effective_constants(job, lexicon)
    print_inputs(job, constants, train_examples, test_examples)

    fit_recipe = partial(fit_improved, lexicon=lexicon) if IMPROVED else fit_post
    classifier = fit_recipe(train_examples, test_examples)
    test_set = build_dataset(test_examples, classifier.tokenizer, classifier.classes)
    log_probs = predict_log_proba(classifier.model, test_set.texts)

    # Calibrate on the test texts that have no duplicate in the training set; see part 4.
    non_duplicate_indices = find_non_duplicate_indices(test_examples, train_examples)
    non_duplicate_set = select_subset(test_set, non_duplicate_indices)
    non_duplicate_log_probs = log_probs[non_duplicate_indices]
    calibrate_classifier(classifier, train_examples, non_duplicate_set, non_duplicate_log_probs)

    evaluation = evaluate_classifier(classifier, test_examples, test_set.texts, log_probs)
    if REFIT:
        classifier = refit_classifier(classifier, fit_recipe, train_examples + test_examples)
    classifier.constants = constants

    try:
        save_results(job.output_directory, classifier, evaluation)
    finally:  # print the metrics even if saving fails
        print_report(classifier, evaluation, train_examples, non_duplicate_indices)
    print_summary(job, classifier)
    return classifier


# --- 2. Its suggested extensions: text cleaning, padded batches, gated cells ---

# Text cleaning

NEGATIONS = set(
    """
    no nor not never without cannot can't cant aren't arent couldn't couldnt didn't didnt doesn't
    doesnt don't dont hadn't hadnt hasn't hasnt haven't havent isn't isnt mightn't mightnt mustn't
    mustnt needn't neednt shan't shant shouldn't shouldnt wasn't wasnt weren't werent won't wont
    wouldn't wouldnt
    """.split()
)
Lexicon = dict[str, float]  # each word's valence: its sentiment, from -4 (negative) to 4

# In these patterns, (?<!x) means "not after x", and (?!x) "not before x".
URL_PATTERN = re.compile(r"(https?://|(?<!\w)www\.)[!-~]+")  # but not the end of "awww."
HANDLE_PATTERN = re.compile(r"(?<!\w)@\w+")  # but not the middle of an e-mail address
LONG_NUMBER_PATTERN = re.compile(r"\d\d\d+")  # such as a flight number, but not "2 stars"
# Such as &#39; or, escaped again, &amp;#39;. The group is the innermost entity, without its &.
HTML_ENTITY_PATTERN = re.compile(r"&(?:amp;|#38;)*(#?\w{1,32};)")
HTML_TAG_PATTERN = re.compile(r"</?[a-zA-Z]+ ?/?>")  # such as <br />
APOSTROPHE_VARIANT_PATTERN = re.compile("[‘’ʼ´`]")
HASHTAG_PATTERN = re.compile(r"#\w+")
REPEATED_LETTER_PATTERN = re.compile(r"([^\W\d_])\1\1+")  # one letter, three or more times
EMOTICON_ALTERNATIVES = [
    r"[:;]-?[()dp]",  # :) ;-p
    r">?[:;=]'?[-^]?[][()/\\|*]",  # :'( =/ >:[
    r"(?<!\w)[:=]-?[dpos3]",  # =d :o
    r"</?3",  # <3 </3
    r"\([-']?[:;=]",  # (:
    r"(?<![^ !?.,])[][)/][-']?[:;=]",  # ): but not the end of "(see below):"
    r"\\o/",
    r"\^[_.-]*\^",  # ^_^
    r"-[_.]+-",  # -_-
    r">[_.]+<",  # >.<
    r";[_-];",  # ;_;
    r"(?<!\w)[ot]_+[ot]",  # o_o t_t
]
EMOTICON_PATTERN = "(?:" + "|".join(EMOTICON_ALTERNATIVES) + r")(?!\w)"

Value = TypeVar("Value")


class WordCache(dict[str, Value]):
    """Memoizes a function: cache[word] calls function(word) on the first lookup only.

    lru_cache would do the same, but a classifier that held one could not be pickled.
    """

    MAX_WORDS = 100_000

    def __init__(self, function: Callable[[str], Value]) -> None:
        self.function = function

    def __missing__(self, word: str) -> Value:
        if len(self) >= self.MAX_WORDS:
            self.clear()
        value = self.function(word)
        self[word] = value
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the function, but not the cached values."""
        return WordCache, (self.function,)


def normalize_characters(text: str) -> str:
    """Decode HTML entities, normalize apostrophes and Unicode forms, and remove HTML tags."""
    text = HTML_ENTITY_PATTERN.sub(lambda entity: html.unescape("&" + entity.group(1)), text)
    text = APOSTROPHE_VARIANT_PATTERN.sub("'", text)
    text = unicodedata.normalize("NFKC", text)  # ＯＫ becomes OK
    return HTML_TAG_PATTERN.sub(" ", text)


def clean_symbol(symbol: str) -> str:
    """Return the replacement for a character, an emoticon, or a placeholder such as <link>."""
    as_token = f" {symbol} "
    if len(symbol) > 1 or symbol in "!?":
        return as_token

    category = unicodedata.category(symbol)  # the two-letter Unicode general category
    is_invisible = category == "Cf" or symbol == "\N{VARIATION SELECTOR-16}"
    is_emoji = category in ("So", "Cn")  # "Cn" (unassigned) covers emoji newer than this Python
    is_currency = category == "Sc"
    is_ideograph = category == "Lo" and unicodedata.east_asian_width(symbol) == "W"
    is_part_of_word = category.startswith(("L", "M", "N"))  # letters, combining marks, numbers
    if is_invisible:
        return ""
    if is_emoji or is_currency or is_ideograph:
        return as_token
    return symbol if is_part_of_word else " "


def split_camel_case(hashtag: str) -> str:
    """Convert "#NeverAgain" to "# Never Again", and "#USAirFail" to "# US Air Fail"."""
    letters = []
    for index, letter in enumerate(hashtag):
        previous_is_upper = hashtag[index - 1 : index].isupper()
        next_is_lower = hashtag[index + 1 : index + 2].islower()
        if letter.isupper() and (next_is_lower or not previous_is_upper):
            letters.append(" ")
        letters.append(letter)
    return "".join(letters)


def collapse_repeated_letters(word: str, lexicon: Lexicon) -> str:
    """Collapse repeated letters to two if that gives a lexicon word ("gooood"), else to one."""
    if word in lexicon or not REPEATED_LETTER_PATTERN.search(word):
        return word
    candidates = [word]
    for _ in range(3):  # each iteration collapses one more run of letters, as in "gooooddd"
        double_letter_forms = [
            REPEATED_LETTER_PATTERN.sub(r"\1\1", candidate, count=1) for candidate in candidates
        ]
        single_letter_forms = [
            REPEATED_LETTER_PATTERN.sub(r"\1", candidate, count=1) for candidate in candidates
        ]
        candidates = double_letter_forms + single_letter_forms
    for candidate in candidates:
        if candidate in lexicon:
            return candidate
    return REPEATED_LETTER_PATTERN.sub(r"\1", word)


class TextCleaner:
    """Converts "@Jo Late,again :(" to ["<user>", "late", "again", ":("]."""

    def __init__(self, emoticon_pattern: str, lexicon: Lexicon, use_tweet_rules: bool) -> None:
        # These are arguments because a saved model must use the rules that it was trained with.
        self.emoticon_pattern = emoticon_pattern
        self.lexicon = lexicon
        self.use_tweet_rules = use_tweet_rules  # split hashtags and collapse repeated letters
        self.symbol_pattern = re.compile(f"<link>|<user>|{emoticon_pattern}|[^a-z0-9' ]")
        self.token_cache = WordCache(self.clean_word)

    def __call__(self, text: str) -> Tokens:
        tokens: Tokens = []
        for word in normalize_characters(text).split():
            tokens += self.token_cache[word]
        return tokens

    def clean_word(self, word: str) -> tuple[str, ...]:
        """Return the tokens of one whitespace-delimited word."""
        if self.use_tweet_rules and "://" not in word:  # in a URL, # does not start a hashtag
            word = HASHTAG_PATTERN.sub(lambda hashtag: split_camel_case(hashtag.group()), word)
        word = word.lower()
        if not (word.isascii() and word.isalpha()):  # most words skip these slow substitutions
            word = URL_PATTERN.sub(" <link> ", word)
            word = HANDLE_PATTERN.sub(" <user> ", word)
            word = LONG_NUMBER_PATTERN.sub("000", word)
            word = self.symbol_pattern.sub(lambda symbol: clean_symbol(symbol.group()), word)
        tokens = [token.strip("'") for token in word.split()]
        if self.use_tweet_rules:
            tokens = [collapse_repeated_letters(token, self.lexicon) for token in tokens]
        return tuple(sys.intern(token) for token in tokens if token)  # interning saves memory


def make_tokenizer(use_stemming: bool, lexicon: Lexicon) -> Tokenizer:
    """Return the tokenizer for the values of REMOVE_STOP_WORDS and CLEAN_TEXT."""
    stop_words = frozenset(STOP_WORDS if REMOVE_STOP_WORDS else [])
    if not CLEAN_TEXT:
        return Tokenizer(stop_words, None, use_stemming)
    cleaner = TextCleaner(EMOTICON_PATTERN, lexicon, use_tweet_rules=True)
    return Tokenizer(stop_words - NEGATIONS, cleaner, use_stemming)


# Padded batches

MAX_BATCH_TOKENS = 8192  # including padding


def group_by_length(texts: list[Tokens]) -> Iterator[list[int]]:
    """Yield the texts' indices in groups of similar length, each within MAX_BATCH_TOKENS."""
    remaining_indices = sorted(range(len(texts)), key=lambda index: len(texts[index]))
    while remaining_indices:
        max_length = max(1, len(texts[remaining_indices[-1]]))
        batch_size = max(1, MAX_BATCH_TOKENS // max_length)
        yield remaining_indices[-batch_size:]
        del remaining_indices[-batch_size:]


def select_subset(dataset: Dataset, indices: list[int]) -> Dataset:
    return Dataset([dataset.texts[index] for index in indices], dataset.targets[indices])


def make_batches(train_set: Dataset, batch_size: int) -> list[Batch]:
    """Batch consecutive texts, and split any batch that exceeds MAX_BATCH_TOKENS."""
    if not any(train_set.texts):
        raise InputError(
            f"No training text has any tokens with {CLEAN_TEXT=} and {REMOVE_STOP_WORDS=}. "
            "Change one of them."
        )
    batches = []
    for start in range(0, len(train_set.texts), batch_size):
        end = start + batch_size
        batch = Batch(train_set.texts[start:end], train_set.targets[start:end])
        batches += [select_subset(batch, group) for group in group_by_length(batch.texts)]
    return batches


def run_in_batches(model: nn.Module, texts: list[Tokens]) -> Tensor:
    """Return the model's log-probabilities in the order of `texts`. All prediction uses this."""
    avoid_hang_after_fork()
    text_indices, outputs = [], []
    for group in group_by_length(texts):
        text_indices += group
        outputs.append(model([texts[index] for index in group]))
    grouped_log_probs = torch.cat(outputs)  # row n belongs to texts[text_indices[n]]
    log_probs = grouped_log_probs[np.argsort(text_indices)]  # back in the texts' own order

    # A linear or relu hidden state can overflow on a long text. Retry with the text's second half.
    has_overflowed = log_probs.isnan().any(dim=1)
    for index in np.flatnonzero(has_overflowed):
        text = texts[index]
        if len(text) < 2:
            raise DivergenceError(f"The model diverged: its output is NaN. {DIVERGENCE_HINT}")
        second_half = text[len(text) // 2 :]
        log_probs[index] = run_in_batches(model, [second_half])
    return log_probs


# Gated cells

GATED_CELLS = {"gru": nn.GRU, "lstm": nn.LSTM}


class GatedRNN(nn.Module):
    """The post's network with torch's GRU or LSTM in place of i2h."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        class_count: int,
        embedding_dim: int,
        hidden_dim: int,
        cell: str,
    ) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.word_embeddings = nn.Embedding(len(vocabulary), embedding_dim, sparse=True)
        self.cell = GATED_CELLS[cell](embedding_dim, hidden_dim)
        self.h2o = nn.Linear(hidden_dim, class_count)

    def forward(self, texts: list[Tokens]) -> Tensor:
        word_ids, lengths = encode_batch(texts, self.vocabulary)
        hidden_states, _ = self.cell(self.word_embeddings(word_ids))  # [words, texts, hidden]
        logits = self.h2o(at_last_word(hidden_states.unbind(), lengths))
        return torch.log_softmax(logits, dim=1)


# --- 3. The improved recipe ---

# This recipe is an ensemble: a weighted mean of the logits of two separately trained models.
# One is a bidirectional RNN that embeds each word by its subwords (its character n-grams).
# The other is a linear model of the counts of subwords and bigrams (pairs of adjacent words).
# Below, "n-gram" covers all of these features.

# The lexicon

# NLTK's lexicons contain no emoji. These are model-labelled.
POSITIVE_EMOJI = """
    😀 😃 😄 😁 😆 😊 🙂 ☺ 😌 😉 😇 😍 🥰 🤩 😘 😗 😙 😚 😋 😛 😜 😝 😎 🤗 🥳 😂 🤣 😺 😸 😹
    😻 😽 ❤ ♥ ❣ 🧡 💛 💚 💙 💜 🤍 🤎 🩷 🩵 💕 💖 💗 💓 💞 💘 💝 💟 💋 🫶 👍 👌 👏 🙌 💪 🤝
    ✌ 🤘 🤙 💃 🎉 🎊 🥂 🍾 🎁 🏆 🥇 ⭐ 🌟 ✨ 💯 ✅ 🌈 🌞 🌹 💐
""".split()
NEGATIVE_EMOJI = """
    😠 😡 🤬 😤 😾 👿 💢 😞 😔 😟 😕 🙁 ☹ 🫤 😣 😖 😫 😩 😢 😭 😿 😥 😓 😪 😰 😨 😧 😦 😱 🙀
    😒 🙄 😑 🤨 😬 🥱 🤢 🤮 🤒 🤕 😵 🤦 🙅 🙍 🙎 💔 🥀 👎 🖕 💩 🤡 ☠ 🗑 ❌ 🚫 ⛔
""".split()
EMOJI_VALENCES = dict.fromkeys(POSITIVE_EMOJI, 2.5) | dict.fromkeys(NEGATIVE_EMOJI, -2.5)


def read_lexicon() -> Lexicon:
    """Return a weighted sum of VADER's valences and the Opinion Lexicon's signs, plus emoji."""
    try:
        valences = read_or_download_lexicon("vader_lexicon", read_vader)
        signs = read_or_download_lexicon("opinion_lexicon", read_opinion_lexicon)
    except Exception as error:  # nltk raises many types, and training works without a lexicon
        reason = " ".join(str(error).replace("*", "").split())  # nltk pads it with asterisks
        print_to_stderr(f"NLTK's lexicons failed to load. Training without them. Cause: {reason}")
        return {}
    vader_weight = 0.7
    lexicon = dict(EMOJI_VALENCES)
    for word in valences | signs:
        lexicon[word] = vader_weight * valences.get(word, 0) + signs.get(word, 0)
    return lexicon


def read_vader() -> Lexicon:
    return dict(nltk.sentiment.SentimentIntensityAnalyzer().lexicon)


def read_opinion_lexicon() -> Lexicon:
    corpus = nltk.corpus.opinion_lexicon
    return dict.fromkeys(corpus.positive(), 1.0) | dict.fromkeys(corpus.negative(), -1.0)


# N-grams


def extract_subwords(word: str, lexicon: Lexicon) -> list[str]:
    """Return the word, its character 3- to 5-grams (<late>, <la, lat, ...) and its valence."""
    padded_word = f"<{word}>"
    subwords = [padded_word]
    for ngram_length in 3, 4, 5:
        subwords += [
            padded_word[start : start + ngram_length]
            for start in range(len(padded_word) - ngram_length + 1)
        ]
    valence = lexicon.get(word)
    if valence:  # these two features generalize to lexicon words that are not in the training set
        subwords += [f"<POSITIVE={valence > 0}>", f"<VALENCE={round(valence)}>"]
    return list(dict.fromkeys(subwords))  # without duplicates


def sum_valence(text: Tokens, lexicon: Lexicon) -> float:
    """Sum the valences of the text's words. A negation, as in "not good", reverses the sign."""
    negation_window = 3  # words
    negated_weight = -0.7
    total = 0.0
    for index, word in enumerate(text):
        if word in lexicon:
            preceding_words = text[max(0, index - negation_window) : index]
            is_negated = not NEGATIONS.isdisjoint(preceding_words)
            total += negated_weight * lexicon[word] if is_negated else lexicon[word]
    return total


def encode_valence(valence: float) -> list[str]:
    """Return one feature per unit of valence: 2.5 gives <SUM 0 ...> and <SUM 1 ...>."""
    max_bins = 6
    bin_count = min(int(abs(valence)), max_bins)
    if bin_count == 0:
        return ["<SUM ZERO>"]
    return [f"<SUM {bin_index} POSITIVE={valence > 0}>" for bin_index in range(bin_count)]


def extract_text_features(text: Tokens, lexicon: Lexicon) -> list[str]:
    """Return the text's bigrams and its summed-valence features. Each contains a space."""
    features = [f"<{first} {second}>" for first, second in pairwise(text)]
    if lexicon:
        features += encode_valence(sum_valence(text, lexicon))
    return features


def is_subword(ngram: str) -> bool:
    """Return True for the output of extract_subwords, and False for extract_text_features."""
    return " " not in ngram


def is_word_ngram(ngram: str) -> bool:
    """Return True for <late>, <too late> and lexicon features, but not for <la or ate."""
    return ngram.startswith("<") and ngram.endswith(">")


def select_frequent_ngrams(
    texts: list[Tokens], lexicon: Lexicon, max_features: int = 200_000
) -> list[str]:
    """Return the most frequent n-grams, subwords first, since only their ids need embeddings."""
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(extract_text_features(text, lexicon))
    word_counts = Counter(chain.from_iterable(texts))
    for word, count in word_counts.items():
        for subword in extract_subwords(word, lexicon):
            counts[subword] += count
    most_frequent = [ngram for ngram, _ in counts.most_common(max_features)]
    subwords = [ngram for ngram in most_frequent if is_subword(ngram)]
    text_features = [ngram for ngram in most_frequent if not is_subword(ngram)]
    return subwords + text_features


# A bag is a list of n-gram ids, as in nn.EmbeddingBag. A tweet has about 200 ids, and copying
# Python lists would dominate the run time, so a bag is stored as bytes. Only make_bag, merge_bags
# and unpack_bags rely on that.

Bag = bytes


def make_bag(ids: list[int]) -> Bag:
    return array.array("i", ids).tobytes()  # "i" is a 32-bit integer


def merge_bags(bags: list[Bag]) -> Bag:
    return b"".join(bags)


def unpack_bags(bags: list[Bag]) -> tuple[Tensor, Tensor]:
    """Return the concatenated ids and the offsets: bag n is ids[offsets[n] : offsets[n + 1]]."""
    ids = np.frombuffer(bytearray().join(bags), dtype=np.int32)
    sizes = [len(bag) // ids.itemsize for bag in bags]
    offsets = np.cumsum([0, *sizes], dtype=np.int32)
    return torch.from_numpy(ids), torch.from_numpy(offsets)


class NgramVocabulary:
    """Maps n-grams to ids, and encodes a word or a text as a bag."""

    def __init__(self, ngrams: list[str], lexicon: Lexicon) -> None:
        self.ngram_to_id = build_vocabulary([ngrams])
        self.lexicon = lexicon
        self.word_bag_cache = WordCache(self.encode_word)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ngram_to_id)

    def encode_ngrams(self, ngrams: list[str]) -> Bag:
        ids = map(self.ngram_to_id.get, ngrams)
        return make_bag([index for index in ids if index is not None])

    def encode_word(self, word: str) -> Bag:
        return self.encode_ngrams(extract_subwords(word, self.lexicon))

    def encode_text(self, text: Tokens) -> Bag:
        unique_words = dict.fromkeys(text)
        bags = [self.word_bag_cache[word] for word in unique_words]
        bags.append(self.encode_ngrams(extract_text_features(text, self.lexicon)))
        return merge_bags(bags)

    def get_known_words(self) -> Vocabulary:
        """Return the unigrams (single words), without their < and >, and the lexicon's words."""
        unigrams = [
            ngram[1:-1] for ngram in self.ngram_to_id if is_subword(ngram) and is_word_ngram(ngram)
        ]
        return build_vocabulary([unigrams, list(self.lexicon)])


# The linear model


def compute_ngram_weights(counts: Any, targets: np.ndarray, ngrams: Iterable[str]) -> np.ndarray:
    """Return idf * (1 + 0.5 * log-count ratio) per column of counts, doubled for word n-grams."""
    smoothing = 2  # additive smoothing, so that one occurrence cannot give an extreme ratio
    log_ratio_weight = 0.5
    word_ngram_weight = 2

    # The document counts: how many texts of each class contain each n-gram, as [classes, n-grams]
    counts_by_class = [
        counts[targets == target].count_nonzero(axis=0) for target in np.unique(targets)
    ]
    class_document_counts = np.stack(counts_by_class)
    idf = 1 + np.log(len(targets) / class_document_counts.sum(axis=0))  # inverse document frequency

    # Rescale the counts as if the classes were of equal size.
    class_totals = class_document_counts.sum(axis=1, keepdims=True).clip(min=1)
    class_proportions = class_totals / class_document_counts.sum()
    balanced_counts = class_document_counts / class_proportions / len(counts_by_class)
    balanced_counts += smoothing
    # The ratio is 0 for an n-gram that is equally frequent in every class.
    log_count_ratio = np.log(balanced_counts.max(axis=0) / balanced_counts.min(axis=0))

    word_ngram_factors = np.array(
        [word_ngram_weight if is_word_ngram(ngram) else 1 for ngram in ngrams]
    )
    ngram_weights: np.ndarray = idf * (1 + log_ratio_weight * log_count_ratio) * word_ngram_factors
    return ngram_weights


class LinearNgramModel(nn.Module):
    """A support vector machine (SVM). It outperforms an RNN on few rows and rare classes."""

    def __init__(self, vocabulary: NgramVocabulary, class_count: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        # Buffers are saved in the state_dict, but no optimizer updates them.
        # `importance` holds the result of compute_ngram_weights; the name is a checkpoint key.
        self.importance = nn.Buffer(torch.zeros(len(vocabulary.ngram_to_id)))
        self.weight = nn.Buffer(torch.zeros(len(vocabulary.ngram_to_id), class_count))
        self.bias = nn.Buffer(torch.zeros(class_count))

    def count_ngrams(self, texts: list[Tokens]) -> Any:
        """Return the n-gram counts as a sparse matrix [texts, n-grams]."""
        ids, offsets = unpack_bags([self.vocabulary.encode_text(text) for text in texts])
        ones = np.ones(len(ids))
        shape = len(texts), len(self.vocabulary.ngram_to_id)
        counts = scipy.sparse.csr_array((ones, ids.numpy(), offsets.numpy()), shape)
        counts.sum_duplicates()
        return counts

    def fit(self, train_set: Dataset, class_weight_exponent: float) -> None:
        """Fit the SVM. class_weight_exponent=0 weights rows equally, and 1 balances the classes."""
        targets = train_set.targets.numpy()
        features = self.count_ngrams(train_set.texts)
        ngram_weights = compute_ngram_weights(features, targets, self.vocabulary)

        # Multiply each count by its n-gram's weight, and divide by the text's norm, which is
        # sqrt(sum(count * weight**2)), as in forward.
        # The CSR matrix can be large, so it is modified in place: .data holds its nonzero values
        # in row order, and .indices holds their columns.
        norms = np.sqrt(features @ ngram_weights**2).clip(min=1)
        features.data *= ngram_weights[features.indices]
        nnz_per_row = features.count_nonzero(axis=1)
        features.data /= norms.repeat(nnz_per_row)

        class_counts = np.bincount(targets)
        sample_weight = class_counts[targets] ** -class_weight_exponent
        # A lower C means stronger L2 regularization. dual is faster if n_features > n_samples.
        svm = LinearSVC(C=0.6, dual=True, tol=0.01, random_state=0)
        svm.fit(features, targets, sample_weight=sample_weight / sample_weight.mean())

        weight = torch.tensor(svm.coef_)  # [classes, n-grams]
        bias = torch.tensor(svm.intercept_)
        if len(class_counts) == 2:  # a binary LinearSVC has coefficients for the second class only
            weight = torch.cat((-weight, weight))
            bias = torch.cat((-bias, bias))
        self.importance.copy_(torch.tensor(ngram_weights))
        self.weight.copy_(weight.T)
        self.bias.copy_(bias)

    def forward(self, texts: list[Tokens]) -> Tensor:
        """Return each class's margin (the SVM's decision function), as [texts, classes]."""
        ids, offsets = unpack_bags([self.vocabulary.encode_text(text) for text in texts])
        ngram_weights = self.importance.index_select(0, ids)

        def compute_weighted_sum(weight: Tensor) -> Tensor:
            """Sum the rows of `weight` for each text's n-grams, scaled by ngram_weights."""
            starts = offsets[:-1]
            return functional.embedding_bag(
                ids, weight, starts, mode="sum", per_sample_weights=ngram_weights
            )

        sums_of_squares = compute_weighted_sum(self.importance[:, None])  # [texts, 1]
        norms = sums_of_squares.sqrt().clamp(min=1)
        return compute_weighted_sum(self.weight) / norms + self.bias


# The bidirectional RNN


def reverse_texts(word_ids: Tensor, lengths: Tensor) -> Tensor:
    """Reverse the order of each text's tokens, and leave the padding at the end."""
    steps = torch.arange(len(word_ids))[:, None]
    reversed_indices = (lengths - 1 - steps).clamp(min=0)  # [words, texts]
    return word_ids.gather(0, reversed_indices)


def max_pool_states(hidden_states: Tensor, lengths: Tensor) -> Tensor:
    """Max-pool [words, texts, hidden] over time to [texts, hidden], ignoring the padding."""
    steps = torch.arange(len(hidden_states))[:, None]
    is_padding = steps >= lengths  # [words, texts]
    pooled = hidden_states.masked_fill(is_padding[:, :, None], -math.inf).amax(dim=0)
    is_empty = lengths == 0
    return pooled.masked_fill(is_empty[:, None], 0)


class ImprovedRNN(nn.Module):
    """A bidirectional RNN, in an ensemble with the linear model."""

    WORD_DROPOUT = 0.3  # the probability that training replaces a token with padding
    FEATURE_DROPOUT = 0.6  # the dropout rate of the embeddings and the pooled hidden states
    EMBEDDING_INIT_SCALE = 0.1  # small, so that a rare subword's initialization adds little noise
    MARGIN_SCALE = 3.0  # scales the linear model's margins to match the RNN's logits

    def __init__(
        self,
        vocabulary: NgramVocabulary,
        class_count: int,
        embedding_dim: int,
        hidden_dim: int,
        cell: str,
    ) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        subword_count = sum(is_subword(ngram) for ngram in vocabulary)
        self.piece_embeddings = nn.EmbeddingBag(  # of subwords; the name is a checkpoint key
            subword_count, embedding_dim, mode="sum", sparse=True
        )
        self.piece_embeddings.weight.data *= self.EMBEDDING_INIT_SCALE
        forward_cell = GATED_CELLS[cell](embedding_dim, hidden_dim)
        backward_cell = GATED_CELLS[cell](embedding_dim, hidden_dim)
        self.cells = nn.ModuleList([forward_cell, backward_cell])
        self.dropout = nn.Dropout(self.FEATURE_DROPOUT)
        self.h2o = nn.Linear(2 * hidden_dim, class_count)
        self.linear = LinearNgramModel(vocabulary, class_count)
        # The RNN's ensemble weight, which fit_improved sets after training; a checkpoint key.
        self.network_share = nn.Buffer(torch.tensor(1.0))

    def embed_words(self, words: Iterable[str]) -> Tensor:
        """Return each word's scaled sum of subword embeddings, which also exists for OOV words."""
        subword_ids, offsets = unpack_bags([self.vocabulary.word_bag_cache[word] for word in words])
        sums: Tensor = self.piece_embeddings(subword_ids, offsets[:-1])  # [words, embedding]
        subword_counts = offsets.diff().clamp(min=1)
        return sums / subword_counts.sqrt()[:, None]

    def compute_rnn_logits(self, texts: list[Tokens]) -> Tensor:
        # Embed each unique word of the batch once. Id 0 is "", for padding and dropped words.
        batch_vocabulary = build_vocabulary([[""], *texts])
        word_vectors = self.embed_words(batch_vocabulary)
        word_ids, text_lengths = encode_batch(texts, batch_vocabulary)  # [words, texts]
        lengths = torch.tensor(text_lengths)

        feature_mask = None
        if self.training:
            is_dropped = torch.rand(word_ids.shape) < self.WORD_DROPOUT
            word_ids = word_ids.masked_fill(is_dropped, 0)
            # Variational dropout: one mask per text, for all time steps and both directions.
            is_kept = torch.rand(len(texts), word_vectors.size(1)) >= self.FEATURE_DROPOUT
            feature_mask = is_kept / (1 - self.FEATURE_DROPOUT)  # inverted dropout keeps the mean

        directions = word_ids, reverse_texts(word_ids, lengths)
        pooled = []
        for cell, ids in zip(self.cells, directions, strict=True):
            embeddings = functional.embedding(ids, word_vectors)  # [words, texts, embedding]
            if feature_mask is not None:
                embeddings = embeddings * feature_mask
            hidden_states, _ = cell(embeddings)
            pooled.append(max_pool_states(hidden_states, lengths))
        logits: Tensor = self.h2o(self.dropout(torch.cat(pooled, dim=1)))
        return logits

    def forward(self, texts: list[Tokens]) -> Tensor:
        """Return the log-probability of each class, as [texts, classes]."""
        logits = self.compute_rnn_logits(texts)
        if self.network_share < 1:
            linear_logits = self.MARGIN_SCALE * self.linear(texts)
            logits = self.network_share * logits + (1 - self.network_share) * linear_logits
        return torch.log_softmax(logits, dim=1)


# Training the ensemble


class ImprovedOptimizer:
    """Adam for the layers and SGD for the embeddings, with linear learning-rate decay to 0."""

    EMBEDDING_LR_MULTIPLIER = 10  # the embeddings' learning rate, relative to LEARNING_RATE

    def __init__(self, model: ImprovedRNN, update_count: int) -> None:
        layer_parameters = [*model.cells.parameters(), *model.h2o.parameters()]
        adam = torch.optim.Adam(layer_parameters, lr=LEARNING_RATE, fused=True)
        # Use SGD for the embeddings: Adam's per-parameter scaling overfits rare subwords.
        embedding_lr = self.EMBEDDING_LR_MULTIPLIER * LEARNING_RATE
        sgd = torch.optim.SGD(model.piece_embeddings.parameters(), lr=embedding_lr)
        self.optimizers = [adam, sgd]
        self.schedulers = [
            torch.optim.lr_scheduler.LinearLR(
                optimizer, start_factor=1, end_factor=0, total_iters=update_count
            )
            for optimizer in self.optimizers
        ]

    def zero_grad(self) -> None:
        for optimizer in self.optimizers:
            optimizer.zero_grad()

    def step(self) -> None:
        for optimizer in self.optimizers:
            optimizer.step()
        for scheduler in self.schedulers:
            scheduler.step()


def compute_ensemble_weight(texts: list[Tokens], class_count: int) -> float:
    """Return the RNN's ensemble weight: at most 0.5, and less for few rows or long texts."""
    half_weight_rows_per_token = 150  # the weight is 0.5 from 150 * mean_length rows per class
    mean_length = sum(len(text) for text in texts) / len(texts)
    half_weight_rows_per_class = half_weight_rows_per_token * mean_length
    rows_per_class = len(texts) / class_count
    return min(0.5, rows_per_class / (rows_per_class + half_weight_rows_per_class))


def fit_improved(
    train_examples: list[Example], test_examples: list[Example], lexicon: Lexicon
) -> Classifier:
    """Train the RNN, then the linear model."""
    tokenizer = make_tokenizer(use_stemming=False, lexicon=lexicon)  # subwords replace stemming
    classes = sort_classes(example.label for example in train_examples)
    train_set = build_dataset(train_examples, tokenizer, classes)
    test_set = build_dataset(test_examples, tokenizer, classes)
    vocabulary = NgramVocabulary(select_frequent_ngrams(train_set.texts, lexicon), lexicon)

    def make_shuffled_batches() -> list[Batch]:
        order = torch.randperm(len(train_examples)).tolist()
        return make_batches(select_subset(train_set, order), BATCH_SIZE)

    model = ImprovedRNN(vocabulary, len(classes), EMBEDDING_DIM, HIDDEN_DIM, CELL)
    epochs = get_epoch_count(len(train_examples))
    # The update count is an estimate, since a shuffle can change how long texts are batched.
    optimizer = ImprovedOptimizer(model, update_count=epochs * len(make_shuffled_batches()))
    losses = train_model(model, optimizer, epochs, make_shuffled_batches, test_set)

    ensemble_weight = compute_ensemble_weight(train_set.texts, len(classes))
    model.network_share.fill_(ensemble_weight)
    # Balance the class weights more when there is too little data for the RNN.
    model.linear.fit(train_set, class_weight_exponent=1 - ensemble_weight)
    training_vocabulary = vocabulary.get_known_words()
    return Classifier(tokenizer, model, classes, training_vocabulary, losses, Calibration())


# --- 4. Inference: calibration, checkpoints, batch prediction ---

Network = RNN | GatedRNN | ImprovedRNN

# Threads

IMPORT_PID = os.getpid()


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit torch to one thread. Training's tensors are too small to gain from more."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def avoid_hang_after_fork() -> None:
    """Use one thread in a forked process, where torch would wait for its parent's thread pool."""
    is_worker = os.getpid() != IMPORT_PID or parent_process() is not None
    if is_worker:
        torch.set_num_threads(1)


# Inspecting the hidden state


@torch.inference_mode()
def print_states(classifier: Classifier, text: str) -> None:
    """Print the hidden state after each token. Try print_states(classifier, "Lost my bag")."""
    model: Any = classifier.model
    if not hasattr(model, "step"):  # not isinstance: a notebook redefines RNN at every run
        raise InputError(
            "print_states supports only the class RNN. "
            f"Train with IMPROVED = False, and CELL as one of {[*ACTIVATIONS]}."
        )
    # A copy of the tokenizer that keeps the stop words and does not stem.
    unfiltered_tokenizer = replace(classifier.tokenizer, stop_words=frozenset(), use_stemming=False)
    removed_stop_words = [
        word for word in unfiltered_tokenizer(text) if word in classifier.tokenizer.stop_words
    ]
    if removed_stop_words:
        print("Removed as stop words:", ", ".join(removed_stop_words))

    hidden = model.init_hidden(text_count=1)
    for word in classifier.tokenizer(text):
        if word in model.vocabulary:
            word_id = torch.tensor([model.vocabulary[word]])
            _, hidden = model.step(model.word_embeddings(word_id), hidden)
            values = hidden.flatten().tolist()
            print(f"{word:>12}", " ".join(f"{value:+.2f}" for value in values))
        else:
            print(f"{word:>12}", "is not in the vocabulary, so it is skipped")


# Probabilities and predictions


@dataclass
class Calibration:
    """Statistics measured after training. The field names are checkpoint keys."""

    temperature: float = 1.0  # divides the logits: above 1 lowers confidence, below 1 raises it
    class_shares: list[float] | None = None  # class priors: proportions of the training set
    test_score: dict[str, float] = field(default_factory=dict)  # accuracy and macro-F1
    test_row_count: int | None = None  # test rows with no duplicate in the training set
    unknown_share: float | None = None  # the OOV rate of the words in those rows


# These tokens, and any that start with a digit, such as "2024" or "5kg", do not indicate a text's
# language or topic, so they do not count as words.
NON_WORD_TOKENS = {"", "<link>", "<user>", "!", "?", "$", "€", "£"}


def iter_words(tokens: Tokens) -> Iterator[str]:
    """Yield the tokens that count as words, lazily, so that any() can stop at the first."""
    return (token for token in tokens if token not in NON_WORD_TOKENS and not token[0].isdigit())


def has_known_features(classifier: Classifier, text: Tokens) -> bool:
    """Return whether the model was trained on any of the text's words or subwords."""
    if any(iter_words(text)):
        tokens = iter_words(text)
    else:  # as in "10/10": use the non-word tokens instead
        tokens = (token for token in text if token != "")  # a blank text has the token ""
    vocabulary = classifier.model.vocabulary
    if isinstance(vocabulary, dict):  # RNN and GatedRNN use a dict, without subwords
        return any(token in classifier.training_vocabulary for token in tokens)
    return any(vocabulary.word_bag_cache[token] for token in tokens)


def compute_probabilities(
    classifier: Classifier, texts: list[Tokens], log_probs: Tensor
) -> np.ndarray:
    """Apply softmax with the temperature. A text with no known features gets the class priors."""
    calibration = classifier.calibration
    probabilities = torch.softmax(log_probs.double() / calibration.temperature, dim=1).numpy()
    if calibration.class_shares:
        for index, text in enumerate(texts):
            if not has_known_features(classifier, text):
                probabilities[index] = calibration.class_shares
    return probabilities


class Prediction(NamedTuple):
    """A classifier's output for one text."""

    label: str
    probabilities: np.ndarray  # in the order of the classes
    word_count: int
    known_word_count: int  # words in the training vocabulary


def make_predictions(
    classifier: Classifier, texts: list[Tokens], log_probs: Tensor
) -> Iterator[Prediction]:
    probabilities = compute_probabilities(classifier, texts, log_probs)
    labels = classifier.get_argmax_labels(probabilities)
    for text, label, class_probabilities in zip(texts, labels, probabilities, strict=True):
        words = list(iter_words(text))
        known_words = [word for word in words if word in classifier.training_vocabulary]
        yield Prediction(label, class_probabilities, len(words), len(known_words))


@dataclass
class PredictionStats:
    """Running totals over predictions."""

    label_counts: Counter[str] = field(default_factory=Counter)
    all_oov_text_count: int = 0  # texts with no known word
    word_count: int = 0
    oov_word_count: int = 0

    def add(self, prediction: Prediction) -> None:
        self.label_counts[prediction.label] += 1
        self.word_count += prediction.word_count
        self.oov_word_count += prediction.word_count - prediction.known_word_count
        if prediction.known_word_count == 0:
            self.all_oov_text_count += 1


# Calibration: temperature scaling, so that the confidence estimates the chance of being correct


def fit_temperature(log_probs: Tensor, targets: Tensor) -> float:
    """Return the temperature, from 1/5 to 5, that minimizes cross-entropy + log(temperature)**2."""

    def compute_loss(temperature: float) -> float:
        loss = functional.cross_entropy(log_probs / temperature, targets, reduction="sum")
        penalty = math.log(temperature) ** 2  # keeps it near 1 if the test set is small
        return loss.item() + penalty

    return float(min(np.geomspace(1 / 5, 5, num=81), key=compute_loss))


def compute_class_priors(examples: list[Example], classes: list[str]) -> list[float]:
    class_counts = Counter(example.label for example in examples)
    return [class_counts[name] / len(examples) for name in classes]


def calibrate_classifier(
    classifier: Classifier,
    train_examples: list[Example],
    non_duplicate_set: Dataset,
    log_probs: Tensor,
) -> None:
    """Set classifier.calibration from the log_probs of test texts with no training duplicate."""
    calibration = classifier.calibration
    calibration.class_shares = compute_class_priors(train_examples, classifier.classes)
    if not non_duplicate_set.texts:
        return

    known_feature_mask = torch.tensor(
        [has_known_features(classifier, text) for text in non_duplicate_set.texts]
    )
    calibration.temperature = fit_temperature(
        log_probs[known_feature_mask], non_duplicate_set.targets[known_feature_mask]
    )

    predictions = list(make_predictions(classifier, non_duplicate_set.texts, log_probs))
    y_true = [classifier.classes[target] for target in non_duplicate_set.targets.tolist()]
    y_pred = [prediction.label for prediction in predictions]
    calibration.test_score = compute_metrics(y_true, y_pred)
    if set(y_true) != set(classifier.classes):
        del calibration.test_score["Macro-F1"]  # it omits a class, so it could be an overestimate
    calibration.test_row_count = len(predictions)

    stats = PredictionStats()
    for prediction in predictions:
        stats.add(prediction)
    if stats.word_count:
        calibration.unknown_share = stats.oov_word_count / stats.word_count


def refit_classifier(
    evaluated_classifier: Classifier, fit_recipe: Callable[..., Classifier], examples: list[Example]
) -> Classifier:
    """Train on all examples. No test set remains, so reuse the test metrics and temperature."""
    print_to_stderr("Training again on all rows. The metrics are those of the first model.")
    if SHUFFLE_SPLIT:  # the test examples are in file order, which may be sorted by label
        examples = random.Random(SEED).sample(examples, len(examples))
    seed_generators()
    classifier = fit_recipe(examples, [])
    class_priors = compute_class_priors(examples, classifier.classes)
    classifier.calibration = replace(evaluated_classifier.calibration, class_shares=class_priors)
    classifier.losses = evaluated_classifier.losses
    return classifier


# Reference outputs. A checkpoint (model.pt) stores a model's weights, but not its code. To detect
# a code edit that changes the predictions, it also stores the model's outputs for a few texts.

REFERENCE_TEXTS = [
    "@Example The flights were NOT running well &amp; I haaaate waiting :( #NeverAgain",
    "Thanks, lovely crew! 😍 Isn’t flight 4471 amazing? https://example.com/a",
]
REFERENCE_TOLERANCE = 0.002  # in log-probability; rounding errors are about 0.00001


def make_reference_texts(classifier: Classifier) -> list[str]:
    """Return REFERENCE_TEXTS plus synthetic texts, which also cover non-English models."""
    text_count, words_per_text = 5, 8
    repeating_words = cycle(classifier.training_vocabulary)  # in case the vocabulary is very small
    words = list(islice(repeating_words, text_count * words_per_text))
    words.sort()  # so that no synthetic text reproduces a training text
    synthetic_texts = [" ".join(words[start::text_count]) for start in range(text_count)]
    return REFERENCE_TEXTS + synthetic_texts


def compute_reference_outputs(classifier: Classifier, texts: list[str]) -> dict[str, Any]:
    tokens = [classifier.tokenizer(text) for text in texts]
    log_probs = predict_log_proba(classifier.model, tokens)
    return {"texts": texts, "tokens": tokens, "scores": log_probs.tolist()}


def verify_reference_outputs(classifier: Classifier, expected: dict[str, Any]) -> None:
    actual = compute_reference_outputs(classifier, expected["texts"])
    if actual["tokens"] != expected["tokens"]:
        raise ValueError("The tokens of the reference texts differ from the checkpoint's.")
    if not np.allclose(
        actual["scores"], expected["scores"], rtol=REFERENCE_TOLERANCE, atol=REFERENCE_TOLERANCE
    ):
        raise ValueError("The reference log-probabilities differ from the checkpoint's.")


# Checkpoints

FORMAT_VERSION = 3  # of model.pt; renaming a checkpoint key would need a new version


def save_classifier(classifier: Classifier, path: Path) -> None:
    """Save only plain values and tensors, so that loading never has to execute code."""
    model = classifier.model
    cleaner = classifier.tokenizer.cleaner
    metadata = {
        "constants": classifier.constants,
        "classes": classifier.classes,
        "stop_words": sorted(classifier.tokenizer.stop_words),
        "use_stems": classifier.tokenizer.use_stemming,
        "faces": cleaner.emoticon_pattern if cleaner else None,
        "reads_tweets": cleaner.use_tweet_rules if cleaner else None,
        "lexicon": {},
        "vocabulary": list(model.vocabulary),
        "calibration": asdict(classifier.calibration),
        "probes": compute_reference_outputs(classifier, make_reference_texts(classifier)),
    }
    if isinstance(model, ImprovedRNN):
        metadata["lexicon"] = model.vocabulary.lexicon
    else:
        # The training set's tokens come first in the vocabulary, so their count is enough.
        metadata["trained_count"] = len(classifier.training_vocabulary)
    checkpoint = {
        "format_version": FORMAT_VERSION,
        "weights": dict(model.state_dict()),
        "details": json.dumps(metadata),  # torch loads one long string faster than many short ones
    }
    content = io.BytesIO()
    torch.save(checkpoint, content)  # given the path, torch would hide the cause of a failed write
    path.write_bytes(content.getbuffer())


def upgrade_format_1(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Convert to format 2. Format 1 has fewer emoticons, no lexicon and no temperature."""
    return checkpoint | {
        "format_version": 2,
        "constants": checkpoint["recipe"],
        "faces": r"[:;]-?[()dp](?!\w)",
        "lexicon": {},
        "trained_count": len(checkpoint["vocabulary"]),
        "temperature": 1.0,
    }


def upgrade_format_2(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Convert to format 3. Format 2 has no tweet rules, class priors or reference outputs."""
    return checkpoint | {
        "format_version": 3,
        "use_stems": not checkpoint["constants"]["improved"],
        "reads_tweets": False,
        "calibration": {
            "temperature": checkpoint["temperature"],
            "test_score": checkpoint["test_score"],
        },
        "probes": None,
    }


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Return the checkpoint's contents, upgraded to FORMAT_VERSION."""
    if not path.is_file():
        raise InputError(f"There is no model at {path}. Train one first, or check OUTPUT_DIR.")
    content = path.read_bytes()
    try:
        if zipfile.ZipFile(io.BytesIO(content)).testzip():  # torch.load ignores the checksums
            raise ValueError("checksum mismatch")
        checkpoint = dict(torch.load(io.BytesIO(content), weights_only=True))
        # Formats 1 and 2 store the metadata at the top level, and have no "details".
        if 3 <= checkpoint["format_version"] <= FORMAT_VERSION:
            checkpoint |= json.loads(checkpoint["details"])
        # Each upgrade advances one version, so format 1 needs both.
        if checkpoint["format_version"] == 1:
            checkpoint = upgrade_format_1(checkpoint)
        if checkpoint["format_version"] == 2:
            checkpoint = upgrade_format_2(checkpoint)
        is_newer = checkpoint["format_version"] > FORMAT_VERSION
    except Exception as error:  # a corrupt file can raise almost any type
        raise InputError(f"{path} is corrupt, or is not a model from this script.") from error
    if is_newer:
        raise InputError(f"{path} comes from a newer rnn_sentiment.py. Update the script.")
    return checkpoint


def rebuild_classifier(checkpoint: dict[str, Any]) -> Classifier:
    """Build the classifier from the checkpoint's constants, ignoring those of this script."""
    constants = checkpoint["constants"]
    cleaner = None
    if constants["clean_text"]:
        cleaner = TextCleaner(
            checkpoint["faces"], checkpoint["lexicon"], checkpoint["reads_tweets"]
        )
    stop_words = frozenset(checkpoint["stop_words"])
    tokenizer = Tokenizer(stop_words, cleaner, checkpoint["use_stems"])

    model: Network
    classes = checkpoint["classes"]
    cell = constants["cell"]
    embedding_dim = constants["embedding_dim"]
    hidden_dim = constants["hidden_dim"]
    if constants["improved"]:
        ngram_vocabulary = NgramVocabulary(checkpoint["vocabulary"], checkpoint["lexicon"])
        model = ImprovedRNN(ngram_vocabulary, len(classes), embedding_dim, hidden_dim, cell)
        training_vocabulary = ngram_vocabulary.get_known_words()
    else:
        words = checkpoint["vocabulary"]
        vocabulary = build_vocabulary([words])
        model = build_network(vocabulary, len(classes), embedding_dim, hidden_dim, cell)
        training_vocabulary = build_vocabulary([words[: checkpoint["trained_count"]]])
    model.load_state_dict(checkpoint["weights"])

    calibration = Calibration(**checkpoint["calibration"])
    losses: Losses = {}  # they are not saved
    return Classifier(
        tokenizer, model, classes, training_vocabulary, losses, calibration, constants
    )


def load_classifier(path: str | Path) -> Classifier:
    """Load a model.pt that a training run saved."""
    avoid_hang_after_fork()
    checkpoint = read_checkpoint(Path(path))
    try:
        with torch.random.fork_rng(devices=[]):  # preserves the caller's RNG state
            classifier = rebuild_classifier(checkpoint)
            if checkpoint["probes"]:
                verify_reference_outputs(classifier, checkpoint["probes"])
    except Exception as error:  # the checksums passed, so the code or a library has changed
        raise InputError(
            f"This script differs from the one that trained {path}. "
            "Undo the edit to its code, or train again."
        ) from error
    return classifier


# Batch prediction

CHUNK_ROW_COUNT = 3000  # rows per chunk, so that memory use does not grow with the file
PredictedRow = tuple[list[str], Prediction | None]  # the input fields; None if they have no text


def predict_rows(
    reader: "TableReader", classifier: Classifier, stats: PredictionStats
) -> Iterator[PredictedRow]:
    rows = iter(tqdm(reader.iter_rows(), unit=" rows", delay=1, disable=None))
    while True:
        chunk = list(islice(rows, CHUNK_ROW_COUNT))
        if not chunk:
            return
        texts = [classifier.tokenizer(row.text) for row in chunk]
        log_probs = predict_log_proba(classifier.model, texts)
        predictions = make_predictions(classifier, texts, log_probs)
        for row, prediction in zip(chunk, predictions, strict=True):
            if row.text:
                stats.add(prediction)
                yield row.fields, prediction
            else:
                yield row.fields, None


def report_oov_rate(stats: PredictionStats, test_oov_rate: float | None) -> None:
    """Print the OOV rate, and warn if it is far above the test set's, as for another topic."""
    if test_oov_rate is None or stats.word_count == 0:
        return
    oov_rate = stats.oov_word_count / stats.word_count
    print(f"Out-of-vocabulary words: {oov_rate:.1%} here, {test_oov_rate:.1%} in the test set")

    absolute_tolerance = 0.03  # texts from one source differ by about this much
    relative_tolerance = min(test_oov_rate / 4, 0.1)  # a higher rate varies more
    oov_threshold = test_oov_rate + absolute_tolerance + relative_tolerance
    lower_bound, _ = compute_wilson_interval(oov_rate, stats.word_count)  # allows for small samples
    if lower_bound > oov_threshold:
        print_to_stderr(
            "These texts have far more out-of-vocabulary words than the test set, so the model's "
            f"metrics and confidence do not apply to them. Check {TEXT_COLUMN=} and "
            f"{PREDICT_ENCODING=}, or train on similar texts."
        )


def run_prediction(path: Path, output_directory: Path) -> Classifier:
    """Label the file at `path` with the saved model. main() calls this if PREDICT_PATH is set."""
    print("Nothing is being trained while PREDICT_PATH is set. To train, set it to None.")
    print(f"Texts: {path}, TEXT_COLUMN={TEXT_COLUMN!r}, PREDICT_ENCODING={PREDICT_ENCODING!r}")
    file = TextFile(path, "PREDICT_PATH", PREDICT_ENCODING, "PREDICT_ENCODING")
    reader = TableReader(file, TEXT_COLUMN)
    first_text = next((row.text for row in reader.iter_rows() if row.text), None)
    if first_text is None:
        raise InputError(f"{path} has no texts. Check PREDICT_PATH and {TEXT_COLUMN=}.")
    print(f"First text, as read: {truncate_text(first_text)!r}")

    classifier = load_classifier(output_directory / "model.pt")
    check_output_paths(output_directory, ["labelled.csv"])
    print_model(output_directory / "model.pt", classifier)

    stats = PredictionStats()
    output_path = output_directory / "labelled.csv"
    with write_atomically(output_path, use_numbered_backups=True) as temporary_path:
        rows = predict_rows(reader, classifier, stats)
        write_predictions(temporary_path, reader.header, classifier.classes, rows)
    reader.report_warnings()
    report_oov_rate(stats, classifier.calibration.unknown_share)
    print(f"Texts with only out-of-vocabulary words: {stats.all_oov_text_count:,}")
    print(f"Labelled {stats.label_counts.total():,} texts: {format_counts(stats.label_counts)}")
    print(f"The labels are in {output_path}.")
    print_improved_hint(classifier)
    return classifier


# --- 5. Input: downloads, normalization, the CSV reader, the split ---

# Errors


class InputError(ValueError):
    """An invalid constant or file. main() prints it without a traceback."""


class DivergenceError(InputError):
    """The loss or the model's output is NaN or infinite."""


DIVERGENCE_HINT = (
    "Lower LEARNING_RATE. If you edited the network to divide by a text's length, it may "
    "divide by zero: the length is 0 when all of a text's tokens are out of vocabulary."
)


# Downloads

POST_PATH = Path("data/twitter-airline-sentiment/Tweets.csv")
POST_FILE_SHA256 = "ea94b23f41892b290dec3330bb8cf9cb6b8bc669eaae5f3a84c40f7b0de8f15e"
DOWNLOAD_TIMEOUT = 20  # socket timeout in seconds


@contextmanager
def override_download_timeout() -> Iterator[None]:
    """Set the global timeouts temporarily, since neither downloader has a timeout parameter."""
    socket_timeout = socket.getdefaulttimeout()
    nltk_timeout = getattr(nltk.downloader, "NETWORK_TIMEOUT", None)  # Colab's nltk 3.9.1 lacks it
    socket.setdefaulttimeout(DOWNLOAD_TIMEOUT)
    nltk.downloader.NETWORK_TIMEOUT = DOWNLOAD_TIMEOUT
    try:
        yield
    finally:
        socket.setdefaulttimeout(socket_timeout)
        nltk.downloader.NETWORK_TIMEOUT = nltk_timeout


def download_tweets() -> None:
    print_to_stderr(f"Downloading {DATA_URL}")
    POST_PATH.parent.mkdir(parents=True, exist_ok=True)
    with override_download_timeout():
        torch.hub.download_url_to_file(DATA_URL, str(POST_PATH), POST_FILE_SHA256, progress=False)


def read_or_download_lexicon(name: str, read_corpus: Callable[[], Lexicon]) -> Lexicon:
    """Read one of NLTK's lexicons. If it is missing or corrupt, download it and retry."""
    with suppress(Exception):
        return read_corpus()
    print_to_stderr(f"Downloading NLTK's {name}")
    discarded_output = io.StringIO()  # nltk both prints and raises an error; report it once
    with override_download_timeout():
        nltk.download(
            name, force=True, quiet=True, raise_on_error=True, print_error_to=discarded_output
        )
    return read_corpus()


# Choosing the training file

# A notebook has no __file__.
SCRIPT_DIRECTORY = Path(__file__).parent if "__file__" in globals() else Path()
SAMPLE_PATH = SCRIPT_DIRECTORY / "data/sample_tweets.csv"


class TrainingJob(NamedTuple):
    """The input file, training set size and output directory of a training run."""

    input_path: Path
    train_size: float
    output_directory: Path


def find_or_download_data() -> TrainingJob:
    """Return the job for INPUTFILE_PATH, or for the sample if Tweets.csv fails to download."""
    if Path(INPUTFILE_PATH) == POST_PATH and not POST_PATH.exists():
        try:
            download_tweets()
        except Exception as error:  # from the network, the URL, the disk or the checksum
            source_url = "kaggle.com/datasets/crowdflower/twitter-airline-sentiment"
            error_message = (
                f"The download from {DATA_URL=} failed: {error}. Save {source_url} as {POST_PATH}."
            )
            if not SAMPLE_PATH.exists():
                raise InputError(error_message) from error
            print_to_stderr(error_message)
            print(
                "DEMONSTRATION ON THE SAMPLE: model-written, model-labelled tweets, not the post's."
            )
            return TrainingJob(
                SAMPLE_PATH, train_size=0.8, output_directory=Path(OUTPUT_DIR, "sample")
            )
    return TrainingJob(Path(INPUTFILE_PATH), TRAIN_SIZE, Path(OUTPUT_DIR))


# Text and label normalization

MAX_TEXT_CHARACTERS = 100_000  # in one text
# A text or label that equals one of these is missing. The first line is how SQL, R and pandas
# export a missing value. The rest are the errors of a failed spreadsheet formula, as when a text
# began with - or =. The last two lines are translations of the most frequent one, #NAME?.
MISSING_VALUES = set(
    r"""
    NULL null NA NaN nan <NA> \N
    #NAME? #VALUE! #REF! #DIV/0! #NUM! #NULL! #N/A #SPILL! #CALC! #ERROR!
    #NOM? #NOME? #¿NOMBRE? #NAAM? #NAVN? #NAMN? #NIMI? #NAZWA?
    #NAZIV? #NÁZEV? #NÁZOV? #NÉV? #NUME? #IME? #ИМЯ? #ΟΝΟΜΑ? #AD?
    """.split()
    + [f"Err:{code}" for code in range(500, 600)]  # LibreOffice's error codes
)
# A label is also missing if make_label_key gives one of these. As a text, a typed "N/A" is valid.
MISSING_LABEL_KEYS = {"", "na", "nan", "n/a", "#n/a", "<na>", "null"}


def normalize_text(text: str, location: str) -> str:
    """Normalize the line breaks. Return "" for a blank text or one of MISSING_VALUES."""
    if text.isspace() or text.strip() in MISSING_VALUES:
        return ""
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(
            f"The text {location} has {len(text):,} characters; the limit is "
            f"{MAX_TEXT_CHARACTERS:,}. Shorten it, or check TEXT_COLUMN."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def validate_texts(texts: Iterable[str]) -> Iterator[str]:
    """Check the type of each text, and yield it normalized. A single str is one text."""
    if hasattr(texts, "columns"):
        raise TypeError('Pass the column of texts, such as df["text"], not the DataFrame.')
    if isinstance(texts, str):
        texts = [texts]
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(
                f"The text at index {index} is not a string: {text!r:.40}. "
                'If it is a missing value in pandas, pass df["text"].fillna("").'
            )
        yield normalize_text(text, f"at index {index}")


@lru_cache(maxsize=1000)  # labels repeat
def normalize_label(label: str) -> str:
    """Remove enclosing quotes, zero-width characters and extra whitespace. Keep the spelling."""
    label = re.sub(r'^"([^"]*)"$', r"\1", label.strip())  # R writes these quotes in a TSV
    label = re.sub(r"[\0\u200b\ufeff]", "", label)
    return " ".join(label.split())


@lru_cache(maxsize=1000)
def make_label_key(label: str) -> str:
    """Return the key that a class's spellings share: `Good` and `good.`, or `1` and `1.0`."""
    key = unicodedata.normalize("NFKC", label).lower()
    key = key.rstrip(".,;: ") or key  # unless the label is only punctuation
    return re.sub(r"^(-?\d+)\.0+$", r"\1", key)


def is_missing_label(label: str) -> bool:
    return label in MISSING_VALUES or make_label_key(label) in MISSING_LABEL_KEYS


# Reading lines

MAX_LINE_CHARACTERS = 1_000_000
HEAD_LINE_COUNT = 50  # lines searched for the header and the delimiter


@dataclass
class TextFile:
    """An input file, with the names of the constants that its error messages cite."""

    path: Path
    path_constant_name: str
    encoding: str
    encoding_constant_name: str

    def iter_lines(self) -> Iterator[str]:
        """Yield the lines, with their line endings. Each call reopens the file."""
        line_number = 1
        try:
            if self.path.exists() and not self.path.is_file():
                raise InputError(
                    f"{self.path_constant_name} must be a file, not a directory or a pipe: "
                    f"{self.path}."
                )
            with self.path.open(encoding=self.encoding, newline="") as file:
                line = file.readline(MAX_LINE_CHARACTERS + 1)
                if "\0" in line:  # a NUL character indicates a binary file, or UTF-16
                    raise self.make_decoding_error(line_number)
                while line:
                    if len(line) > MAX_LINE_CHARACTERS:
                        raise InputError(
                            f"Line {line_number} of {self.path} is longer than the limit of "
                            f"{MAX_LINE_CHARACTERS:,} characters. Check {self.path_constant_name}."
                        )
                    yield line.lstrip("\ufeff")  # concatenated files have byte-order marks (BOMs)
                    line_number += 1
                    line = file.readline(MAX_LINE_CHARACTERS + 1)
        except OSError as error:
            raise InputError(f"Cannot read {self.path_constant_name}: {error}.") from error
        except UnicodeDecodeError as error:
            # Python decodes a block at a time, so add the block's lines up to the invalid byte.
            # A NUL before that byte in the first block means a binary file, so report line 1.
            read_ahead = error.object[: error.start + 1]
            if line_number > 1 or "\0" not in read_ahead.decode(error.encoding, "ignore"):
                line_number += len(read_ahead.splitlines()) - 1
            raise self.make_decoding_error(line_number) from error
        except UnicodeError as error:  # "utf-16" raises this if the BOM is missing
            raise self.make_decoding_error(line_number) from error

    def make_decoding_error(self, line_number: int) -> InputError:
        problem = f"Line {line_number} of {self.path} is not {self.encoding} text."
        encoding_advice = (
            f"set {self.encoding_constant_name} to the file's encoding, such as "
            '"cp1252", "latin-1", "utf-16" or "utf-16-le".'
        )
        if line_number == 1:
            return InputError(
                f"{problem} If {self.path_constant_name} is a workbook or a Parquet file, save it "
                f"as CSV. If it is an archive, unpack it. Otherwise, {encoding_advice}"
            )
        return InputError(
            f"{problem} If it is the only such line, fix it, since another encoding would corrupt "
            f"every accent and emoji. If not, {encoding_advice}"
        )

    @cached_property
    def head(self) -> list[str]:
        """The first HEAD_LINE_COUNT lines."""
        return list(islice(self.iter_lines(), HEAD_LINE_COUNT))


# Detecting a table's layout from its first lines
# A delimiter is "consistent" if it splits most rows into the same number of fields, at least two.
# 1. Named columns: the header is the first line that contains the names.
# 2. Numbered columns: there is no header. The delimiter is the first of these that applies:
#    - the one that a first line such as "sep=;" declares, which is Excel's convention
#    - the only one that occurs in every row, unless it is , ; or | and a space follows it in row 1
#    - the tab, if it is consistent
#    - the only consistent one, with or without a space after it
#    - the comma, in a .csv where both , and | are consistent
#    If none is consistent, the file has a single column. Any other case raises InputError.
# 3. A .txt for prediction has one text per line, including any quotes, unless it has a header of
#    several columns, or is tab-delimited.

DELIMITERS = "\t;|,"  # the least frequent in prose comes first
NO_DELIMITER = "\ud800"  # for a single column: decoded text never contains this surrogate
# The possessive quantifier *+ prevents backtracking on long lines.
TSV_FIELD = r'(?:"(?:[^"]|"")*+"|[^"\t]*+)'  # quoted with inner quotes doubled, or without quotes
VALID_TSV_LINE_PATTERN = re.compile(rf"{TSV_FIELD}(?:\t{TSV_FIELD})*+\s*")
SEP_LINE_PATTERN = re.compile(r'"?sep=(?P<delimiter>[^\w"\r\n])"?\s*', re.IGNORECASE)

Column = str | int  # a name, or a number from 1


class TableLayout(NamedTuple):
    """A table's header, CSV dialect and first line."""

    header: list[str]
    dialect: csv.Dialect
    skip_line_count: int = 0  # lines above the table, such as a title
    has_header: bool = False  # if False, the names in `header` are generated


def normalize_column_name(name: Column) -> str:
    """Return the name in lower case, without whitespace or underscores."""
    # Strip a BOM that another program saved inside the first name's quotes.
    stripped_name = str(name).lstrip("\ufeff").replace("_", "")
    return "".join(stripped_name.casefold().split())


def is_blank(fields: list[str]) -> bool:
    return not "".join(fields).strip()


def has_constant_tab_count(lines: Iterable[str]) -> bool:
    """Return whether all non-blank lines have the same nonzero number of tabs."""
    tab_counts = set()
    for line in lines:
        if line.strip():
            tab_counts.add(line.count("\t"))
        if 0 in tab_counts or len(tab_counts) > 1:
            return False
    return len(tab_counts) == 1


def has_literal_quotes(file: TextFile, skip_line_count: int) -> bool:
    """Return whether the file is an unquoted TSV, whose quote characters belong to its texts."""
    if not has_constant_tab_count(islice(file.iter_lines(), skip_line_count, None)):
        return False
    lines = islice(file.iter_lines(), skip_line_count, None)
    return any('"' in line and not VALID_TSV_LINE_PATTERN.fullmatch(line) for line in lines)


def make_dialect(file: TextFile, delimiter: str, skip_line_count: int = 0) -> csv.Dialect:
    dialect = csv.excel()
    dialect.delimiter = delimiter
    first_row = next(csv.reader(file.head[skip_line_count:], dialect), [])
    if any(re.match(r" +\S", value) for value in first_row[1:]):  # typed as `id, text`
        dialect.skipinitialspace = True
    if delimiter == "\t" and has_literal_quotes(file, skip_line_count):
        dialect.quoting = csv.QUOTE_NONE
    return dialect


def count_fields_per_row(lines: list[str], dialect: csv.Dialect) -> list[int]:
    """Return the field count of each non-blank row."""
    return [len(row) for row in csv.reader(lines, dialect) if not is_blank(row)]


def get_majority_field_count(lines: list[str], dialect: csv.Dialect) -> int:
    """Return the field count of more than half of the rows, or 1 if there is no majority."""
    field_counts = Counter(count_fields_per_row(lines, dialect))
    for field_count, row_count in field_counts.items():
        if row_count > field_counts.total() / 2:
            return field_count
    return 1


def is_consistent_delimiter(lines: list[str], dialect: csv.Dialect) -> bool:
    return get_majority_field_count(lines, dialect) > 1


def has_delimiter_in_every_row(lines: list[str], dialect: csv.Dialect) -> bool:
    """Return whether each row has two or more fields. The counts may differ."""
    field_counts = count_fields_per_row(lines, dialect)
    return min(field_counts, default=0) > 1


def is_punctuation_delimiter(dialect: csv.Dialect) -> bool:
    """Return whether a space follows the delimiter in the first row, as in "late, again"."""
    has_space_after = dialect.skipinitialspace  # set by make_dialect()
    return has_space_after and dialect.delimiter != "\t"  # a tab is not punctuation


def find_header(file: TextFile, names: list[Column]) -> TableLayout | None:
    """Apply rule 1. Return None if no line contains all the names."""
    expected_names = {normalize_column_name(name) for name in names}
    for skip_line_count in range(len(file.head)):
        lines = file.head[skip_line_count:]
        for delimiter in DELIMITERS:
            row = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
            actual_names = {normalize_column_name(value) for value in row}
            if expected_names.issubset(actual_names):
                if len(row) == 1:
                    delimiter = NO_DELIMITER
                dialect = make_dialect(file, delimiter, skip_line_count)
                return TableLayout(row, dialect, skip_line_count, has_header=True)
    return None


def choose_dialect(file: TextFile) -> csv.Dialect:
    """Apply rule 2: return the dialect of a table that has no header."""
    dialects = {delimiter: make_dialect(file, delimiter) for delimiter in DELIMITERS}
    candidates = [
        dialect for dialect in dialects.values() if has_delimiter_in_every_row(file.head, dialect)
    ]
    if len(candidates) == 1 and not is_punctuation_delimiter(candidates[0]):
        return candidates[0]

    consistent_delimiters = [
        delimiter
        for delimiter in DELIMITERS
        if is_consistent_delimiter(file.head, dialects[delimiter])
    ]
    if not consistent_delimiters:
        return make_dialect(file, NO_DELIMITER)
    if "\t" in consistent_delimiters:
        return dialects["\t"]
    if len(consistent_delimiters) == 1:
        return dialects[consistent_delimiters[0]]

    is_csv = file.path.suffix.lower() == ".csv"
    prefers_comma = is_csv and not is_punctuation_delimiter(dialects[","])
    if prefers_comma and set(consistent_delimiters) == {",", "|"}:
        return dialects[","]
    raise InputError(
        f"The delimiter in {file.path} could be any of {consistent_delimiters}. "
        "Add a header row, and give TEXT_COLUMN as a name."
    )


def make_headerless_layout(
    file: TextFile, dialect: csv.Dialect, skip_line_count: int = 0
) -> TableLayout:
    """Return a layout with the column names column_1, column_2 and so on."""
    lines = file.head[skip_line_count:]
    if has_delimiter_in_every_row(lines, dialect) and not is_consistent_delimiter(lines, dialect):
        raise InputError(
            f"The rows of {file.path}, split at {dialect.delimiter!r}, have different numbers of "
            "fields. Add a header row that names every column, and give TEXT_COLUMN as a name."
        )
    field_count = get_majority_field_count(lines, dialect)
    header = [f"column_{number}" for number in range(1, field_count + 1)]
    return TableLayout(header, dialect, skip_line_count)


def is_valid_header(file: TextFile, layout: TableLayout) -> bool:
    """Return False if the header that was found in a .txt is more likely one of its texts."""
    # A single-column header must be the first non-blank line.
    if len(layout.header) == 1:
        return not any(line.strip() for line in file.head[: layout.skip_line_count])
    # "call, text, or write", with spaces, is a header only if the rows below have as many fields.
    if layout.dialect.skipinitialspace:
        lines_below = file.head[layout.skip_line_count + 1 :]
        return get_majority_field_count(lines_below, layout.dialect) == len(layout.header)
    return True


def find_txt_layout(file: TextFile, column: Column) -> TableLayout:
    """Apply rule 3: return the layout of a .txt for prediction."""
    line_dialect = csv.excel()
    line_dialect.delimiter = NO_DELIMITER
    line_dialect.quoting = csv.QUOTE_NONE
    single_column_layout = TableLayout([str(column)], line_dialect)
    if isinstance(column, int):
        tab_dialect = make_dialect(file, "\t")
        # Tabs in every row indicate a table. make_headerless_layout checks its field counts.
        is_consistent = is_consistent_delimiter(file.head, tab_dialect)
        if is_consistent or has_delimiter_in_every_row(file.head, tab_dialect):
            return make_headerless_layout(file, tab_dialect)
        return single_column_layout

    layout = find_header(file, [column])
    if layout and is_valid_header(file, layout):
        if len(layout.header) == 1:  # a single column with a header: still one text per line
            return layout._replace(dialect=line_dialect)
        return layout
    if has_constant_tab_count(file.iter_lines()):  # a table, but without that column
        raise make_missing_column_error(file, "TEXT_COLUMN", column)
    return single_column_layout


def find_layout(file: TextFile, text_column: Column, label_column: Column | None) -> TableLayout:
    csv.field_size_limit(2**31 - 1)  # the default limit would reject a long field in any column
    sep_line = SEP_LINE_PATTERN.fullmatch(file.head[0]) if file.head else None
    if sep_line and isinstance(text_column, int):
        dialect = make_dialect(file, sep_line["delimiter"], skip_line_count=1)
        return make_headerless_layout(file, dialect, skip_line_count=1)
    if label_column is None and file.path.suffix.lower() == ".txt":
        return find_txt_layout(file, text_column)
    if isinstance(text_column, int):
        return make_headerless_layout(file, choose_dialect(file))

    names: list[Column] = [text_column] if label_column is None else [text_column, label_column]
    layout = find_header(file, names)
    if layout:
        return layout
    if find_header(file, [text_column]):
        raise make_missing_column_error(file, "LABEL_COLUMN", label_column)
    raise make_missing_column_error(file, "TEXT_COLUMN", text_column)


def make_missing_column_error(
    file: TextFile, constant_name: str, column: Column | None
) -> InputError:
    excerpt = truncate_text("".join(file.head[:5]), 300)
    return InputError(
        f"No column matches {constant_name}={column!r}. With this {file.encoding_constant_name}, "
        f"{file.path} starts {excerpt!r}. Only tables are read, such as CSV and TSV, not JSON. "
        f"If a table's first {HEAD_LINE_COUNT} lines contain no header, give column numbers, "
        "counted from 1."
    )


def find_column(file: TextFile, header: list[str], constant_name: str, column: Column) -> int:
    """Return the column's index. An exact match takes precedence over a normalized match."""
    if isinstance(column, int) and column <= len(header):
        return column - 1
    # A number past the last column may still match by name: with TEXT_COLUMN = 3, the only
    # column of a plain .txt is named "3".
    exact_matches = [index for index, name in enumerate(header) if name == column]
    normalized_matches = [
        index
        for index, name in enumerate(header)
        if normalize_column_name(name) == normalize_column_name(column)
    ]
    matches = exact_matches or normalized_matches
    if not matches and isinstance(column, int):
        raise InputError(
            f"{constant_name} is {column}, but {len(header)} column(s) were found in {file.path}. "
            "If it has more, add a header row, and give the columns by name."
        )
    if not matches:
        raise make_missing_column_error(file, constant_name, column)
    if len(matches) > 1:
        raise InputError(
            f"{len(matches)} columns match {constant_name}={column!r}. Rename all but one."
        )
    return matches[0]


# Reading a table's rows

VISIBLE_CHARACTER_PATTERN = re.compile(r"[^\s\0\u200b\ufeff]")  # not whitespace or zero-width


class Row(NamedTuple):
    line_number: int  # of the row's first line
    fields: list[str]
    text: str  # "" if the row cannot be used
    label: str  # always "" in a file for prediction


class TableReader:
    """Streams a file's rows, and records the line numbers for each warning."""

    def __init__(
        self, file: TextFile, text_column: Column, label_column: Column | None = None
    ) -> None:
        self.file = file
        self.layout = find_layout(file, text_column, label_column)
        self.header = self.layout.header
        self.text_index = find_column(file, self.header, "TEXT_COLUMN", text_column)
        self.label_index = None
        if label_column is not None:
            self.label_index = find_column(file, self.header, "LABEL_COLUMN", label_column)
        # The first column is often an unnamed row index, which needs no warning.
        later_columns = range(1, len(self.header))
        self.unnamed_column_indices = [
            index for index in later_columns if not self.header[index].strip()
        ]
        self.warning_lines: dict[str, list[int]] = defaultdict(list)

    def iter_rows(self) -> Iterator[Row]:
        """Yield every row below the header, including blank ones. Each call reopens the file."""
        self.warning_lines.clear()
        lines = self.file.iter_lines()
        skip_line_count = self.layout.skip_line_count
        for line_number, line in enumerate(islice(lines, skip_line_count), start=1):
            if line.strip() and self.layout.has_header:
                self.warning_lines["Lines skipped above the header"].append(line_number)

        reader = csv.reader(lines, self.layout.dialect, strict=True)
        line_number = skip_line_count + 1
        try:
            for index, fields in enumerate(reader):
                is_header = index == 0 and self.layout.has_header
                if not is_header:
                    row = self.make_row(line_number, fields)
                    self.record_warnings(row, raw_field_count=len(fields))
                    yield row
                line_number = skip_line_count + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"The row on line {line_number} has an unclosed or unescaped quote."
            ) from error

    def make_row(self, line_number: int, fields: list[str]) -> Row:
        field_count = len(self.header)
        if not is_blank(fields[field_count:]):
            expected_source = "the header has" if self.layout.has_header else "most rows have"
            raise InputError(
                f"Line {line_number} has {len(fields)} fields, and {expected_source} "
                f"{field_count}. Name every column, remove the extra fields, or put quotes around "
                "a text that contains the delimiter."
            )
        fields = [unescape_formula(value) for value in fields[:field_count]]
        fields += [""] * (field_count - len(fields))

        text = normalize_text(fields[self.text_index], f"on line {line_number}")
        has_text = VISIBLE_CHARACTER_PATTERN.search(text) is not None
        is_usable = has_text and not self.is_repeated_header(fields)
        label = ""
        if self.label_index is not None:
            label = normalize_label(fields[self.label_index])
            is_usable = is_usable and not is_missing_label(label)
        return Row(line_number, fields, text if is_usable else "", label)

    def is_repeated_header(self, fields: list[str]) -> bool:
        """Detect the header of a concatenated file. In a single column, it could be a text."""
        if len(fields) == 1:
            return False
        if fields[-1].lower() != self.header[-1].lower():  # a fast path for most rows
            return False
        normalized_fields = [normalize_column_name(value) for value in fields]
        return normalized_fields == [normalize_column_name(name) for name in self.header]

    def has_merged_rows(self, fields: list[str]) -> bool:
        """Detect rows that two unescaped quotes have merged into one valid field:

        1,"Best crew
        2,a screen of 12"

        Return True if at least two of the record's lines, and most of them, have enough
        delimiters for a row. In a single-column table, every non-empty line qualifies.
        """
        delimiter = self.layout.dialect.delimiter
        record = delimiter.join(fields)
        if "\n" not in record and "\r" not in record:
            return False
        lines = [line for line in record.splitlines() if line]
        complete_row_lines = [line for line in lines if line.count(delimiter) >= len(fields) - 1]
        return len(complete_row_lines) >= 2 and len(complete_row_lines) > len(lines) / 2

    def record_warnings(self, row: Row, raw_field_count: int) -> None:
        """Record the row's warnings. raw_field_count is its field count before padding."""
        if self.has_merged_rows(row.fields[:raw_field_count]):
            message = (
                "Some fields span several lines, which is normal for texts with line breaks. "
                'If such a field contains other rows, remove the unescaped " at its start and '
                "end. Rows to check"
            )
            self.warning_lines[message].append(row.line_number)
        if raw_field_count < len(self.header) and not is_blank(row.fields):
            self.warning_lines["Rows with too few fields"].append(row.line_number)
        if any(row.fields[index].strip() for index in self.unnamed_column_indices):
            self.warning_lines["Rows with values in unnamed columns"].append(row.line_number)
        if not row.text and not is_blank(row.fields):
            self.warning_lines[self.describe_unusable_row(row)].append(row.line_number)

    def describe_unusable_row(self, row: Row) -> str:
        if self.label_index is None:
            return "Rows that lack a text, or repeat the header"
        if row.label and is_missing_label(row.label):  # name it, since NA could be North America
            return f'Rows skipped because the label "{row.label}" counts as missing'
        return "Rows that lack a text or a label, or repeat the header"

    def report_warnings(self) -> None:
        for message, line_numbers in self.warning_lines.items():
            report_line_numbers(message, line_numbers)


def report_line_numbers(message: str, line_numbers: list[int]) -> None:
    first_lines = ", ".join(str(line_number) for line_number in line_numbers[:5])
    print_to_stderr(f"{message}: {len(line_numbers):,} (first lines: {first_lines}).")


# Reading the labelled examples

MAX_CLASSES = 200
RARE_CLASS_MAX_ROWS = 5  # a class with at most this many rows triggers a warning
NUMBER_PATTERN = re.compile(r"[+-]?\d*\.?\d+")


def sort_classes(labels: Iterable[str]) -> list[str]:
    """Return the unique labels: numbers by value (2 before 10), then the rest, ignoring case."""
    keys = {label: make_label_key(label) for label in labels}
    sorted_labels = sorted(keys, key=make_label_key)
    numeric_labels = [label for label in sorted_labels if NUMBER_PATTERN.fullmatch(keys[label])]
    other_labels = [label for label in sorted_labels if label not in numeric_labels]
    numeric_labels.sort(key=lambda label: float(keys[label]))
    return numeric_labels + other_labels


def report_merged_spellings(spellings_by_class: Iterable[Counter[str]]) -> None:
    """Warn of every class that has several spellings, with the row count of each."""
    descriptions = []
    for spellings in spellings_by_class:
        if len(spellings) > 1:
            parts = [f"{spelling!r} ({count:,})" for spelling, count in spellings.most_common()]
            descriptions.append(" and ".join(parts))
    if descriptions:
        print_to_stderr(
            f"Label spellings merged into one class: {'; '.join(descriptions)}. "
            "If they are different classes, rename them."
        )


def report_rare_classes(lines_by_class: dict[str, list[int]]) -> None:
    max_listed_classes = 5
    rare_classes = [
        label for label, lines in lines_by_class.items() if len(lines) <= RARE_CLASS_MAX_ROWS
    ]
    if not rare_classes:
        return
    names = ", ".join(repr(truncate_text(label)) for label in rare_classes[:max_listed_classes])
    if len(rare_classes) > max_listed_classes:
        names += f" and {len(rare_classes) - max_listed_classes:,} more"
    line_numbers = sorted(line for label in rare_classes for line in lines_by_class[label])
    report_line_numbers(
        f"Rare classes (possible typos or a header row): {names}. Row count", line_numbers
    )


def read_examples(path: Path) -> list[Example]:
    """Return the file's usable rows. Each class is named by its most frequent spelling."""
    file = TextFile(path, "INPUTFILE_PATH", ENCODING, "ENCODING")
    reader = TableReader(file, TEXT_COLUMN, LABEL_COLUMN)
    examples = []
    lines_by_key = defaultdict(list)
    spellings_by_key: dict[str, Counter[str]] = defaultdict(Counter)
    row_number = 0
    for row in reader.iter_rows():
        if is_blank(row.fields) or reader.is_repeated_header(row.fields):
            continue
        row_number += 1  # an unusable row keeps its number, so that the others match the file
        if row.text:
            examples.append(Example(row_number, row.text, row.label))
            key = make_label_key(row.label)
            lines_by_key[key].append(row.line_number)
            spellings_by_key[key][row.label] += 1
    reader.report_warnings()

    if not 2 <= len(lines_by_key) <= MAX_CLASSES:
        raise InputError(
            f"{LABEL_COLUMN=} must contain 2 to {MAX_CLASSES} classes. "
            f"In {len(examples):,} usable rows, it contains {len(lines_by_key):,}."
        )
    class_names = {}
    for key, spellings in spellings_by_key.items():
        class_names[key], _ = spellings.most_common()[0]
    report_merged_spellings(spellings_by_key.values())
    report_rare_classes({class_names[key]: lines for key, lines in lines_by_key.items()})
    return [
        Example(example.row_number, example.text, class_names[make_label_key(example.label)])
        for example in examples
    ]


# Duplicates and the train/test split

RETWEET_PREFIX_PATTERN = re.compile(r"\brt\W{0,3}(?=@)")  # the "rt" before a handle
# Matches an alphanumeric run, an emoticon, or one character outside printable ASCII.
WORD_OR_SYMBOL_PATTERN = re.compile(rf"[^\W_]+|{EMOTICON_PATTERN}|[^ -~]")


@lru_cache(maxsize=500_000)  # a run looks up each text several times
def make_duplicate_key(text: str) -> str:
    """Return a key that duplicates share: the text's words, short numbers, emoji and emoticons."""
    text = normalize_characters(text).lower()
    for pattern in RETWEET_PREFIX_PATTERN, URL_PATTERN, HANDLE_PATTERN:
        text = pattern.sub(" ", text)
    text = LONG_NUMBER_PATTERN.sub("000", text)  # as TextCleaner does
    tokens = [clean_symbol(part).strip() for part in WORD_OR_SYMBOL_PATTERN.findall(text)]
    return "".join(tokens)


def count_unique_texts(examples: list[Example]) -> int:
    return len({make_duplicate_key(example.text) for example in examples})


def find_non_duplicate_indices(
    test_examples: list[Example], train_examples: list[Example]
) -> list[int]:
    """Return the indices of the test examples that have no duplicate in the training set."""
    train_keys = {make_duplicate_key(example.text) for example in train_examples}
    return [
        index
        for index, example in enumerate(test_examples)
        if make_duplicate_key(example.text) not in train_keys
    ]


def shuffle_split(examples: list[Example], train_count: int) -> tuple[list[Example], list[Example]]:
    """Split at random, stratified by class, and grouped so that duplicates stay in one set."""
    duplicate_groups = defaultdict(list)
    for example in examples:
        duplicate_groups[make_duplicate_key(example.text)].append(example)
    generator = random.Random(SEED)
    shuffled_keys = generator.sample(list(duplicate_groups), len(duplicate_groups))

    # A group's rank is the proportion of its class that precedes it in the shuffle. Taking the
    # lowest ranks for training then takes the same proportion of every class.
    class_counts = Counter(example.label for example in examples)
    cumulative_counts: Counter[str] = Counter()
    ranks = {}
    for key in shuffled_keys:
        labels = [example.label for example in duplicate_groups[key]]
        ranks[key] = min(cumulative_counts[label] / class_counts[label] for label in labels)
        cumulative_counts.update(labels)

    train_examples: list[Example] = []
    test_examples: list[Example] = []
    for key in sorted(ranks, key=lambda key: ranks[key]):
        if len(train_examples) < train_count:
            train_examples += duplicate_groups[key]
        else:
            test_examples += duplicate_groups[key]
    test_examples.sort(key=lambda example: example.row_number)
    return generator.sample(train_examples, len(train_examples)), test_examples


def get_split_hint() -> str:
    """Return the advice for a split that leaves a class out of one set."""
    return "Change TRAIN_SIZE or SHUFFLE_SPLIT" if SHUFFLE_SPLIT else "Set SHUFFLE_SPLIT = True"


def split_examples(
    examples: list[Example], train_size: float
) -> tuple[list[Example], list[Example]]:
    """Return the training and test examples. train_size is a row count or a fraction."""
    train_count = round(train_size * len(examples)) if train_size < 1 else int(train_size)
    if not 0 < train_count < len(examples):
        raise InputError(
            f"TRAIN_SIZE={train_size} cannot split {len(examples):,} usable rows. "
            "Give a fraction such as 0.8, and enough rows for both sets."
        )
    if SHUFFLE_SPLIT:
        train_examples, test_examples = shuffle_split(examples, train_count)
    else:
        train_examples, test_examples = examples[:train_count], examples[train_count:]
    if not test_examples:  # shuffle_split keeps duplicates together
        raise InputError(
            f"Too many of the {len(examples):,} usable rows are duplicates to leave a test set "
            f"(unique texts: {count_unique_texts(examples):,}). Check {TEXT_COLUMN=}."
        )

    hint = get_split_hint()
    test_labels = {example.label for example in test_examples}
    missing_train_labels = test_labels - {example.label for example in train_examples}
    if missing_train_labels:
        raise InputError(f"The class {min(missing_train_labels)!r} has no training rows. {hint}.")
    if len(test_labels) == 1:
        raise InputError(f"All the test rows are of one class, {test_examples[0].label!r}. {hint}.")
    return train_examples, test_examples


# --- 6. Output: the report, the figure, the CSV writer, atomic writes and backups ---

# The report

POST_ACCURACY = 0.6362
REPORT_WIDTH = 90  # characters


def print_to_stderr(message: str) -> None:
    print(message, file=sys.stderr)


def truncate_text(text: str, max_length: int = 60) -> str:
    return text if len(text) <= max_length else text[: max_length - 3] + "..."


def format_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{label}: {counts[label]:,}" for label in sort_classes(counts))


def format_metrics(metric_values: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4f}" for name, value in metric_values.items())


def format_test_metrics(calibration: Calibration) -> str:
    metric_values = format_metrics(calibration.test_score)
    if not metric_values:
        return "No test metrics: every test text had a duplicate in the training set"
    if calibration.test_row_count is None:
        return f"On its test rows, whose count was not saved: {metric_values}"
    return f"On its {calibration.test_row_count:,} non-duplicate test rows: {metric_values}"


def print_constants(title: str, constants: dict[str, Any]) -> None:
    pairs = "  ".join(f"{name.upper()}={value!r}" for name, value in constants.items())
    line = f"{title}: {pairs}"
    print(textwrap.fill(line, REPORT_WIDTH, subsequent_indent="  ", break_on_hyphens=False))


def print_model(path: Path, classifier: Classifier) -> None:
    """Print what a loaded model predicts, its test metrics, and its constants."""
    label_column = classifier.constants.get("label_column")  # format 1 does not store it
    column_description = "a column" if label_column is None else f"the column {label_column!r}"
    print(f"Model: {path} predicts {column_description} with the classes {classifier.classes}")
    print(format_test_metrics(classifier.calibration))
    print_constants("Trained with", classifier.constants)


def print_inputs(
    job: TrainingJob,
    constants: dict[str, Any],
    train_examples: list[Example],
    test_examples: list[Example],
) -> None:
    print_constants("Settings", constants)
    print(f"Data: {job.input_path}, {len(train_examples) + len(test_examples):,} rows")
    first_example = min(train_examples + test_examples, key=lambda example: example.row_number)
    first_text = truncate_text(first_example.text)
    first_label = truncate_text(first_example.label)
    print(f"First text and label, as read: {first_text!r}, {first_label!r}")
    for name, examples in [("Training", train_examples), ("Test", test_examples)]:
        class_counts = Counter(example.label for example in examples)
        print(f"{name}: {len(examples):,} rows ({format_counts(class_counts)})")


def print_confusion_matrix(matrix: np.ndarray, classes: list[str]) -> None:
    max_printed_classes = 20
    if len(classes) > max_printed_classes:
        print("The confusion matrix is too wide to print. report.png shows it as a heatmap.\n")
        return
    max_heading_length = max(6, 80 // len(classes))  # about 80 characters for all columns
    headings = [name[:max_heading_length] for name in classes]
    corner_label = "actual \\ predicted"
    name_width = max(len(name) for name in [corner_label, *classes])
    column_width = max(len(value) for value in [str(matrix.max()), *headings])

    def print_line(name: str, fields: Iterable[object]) -> None:
        padded_fields = [str(value).rjust(column_width) for value in fields]
        print(name.rjust(name_width), *padded_fields, sep="  ")

    print("Confusion matrix")
    print_line(corner_label, headings)
    for name, counts in zip(classes, matrix, strict=True):
        print_line(name, counts)
    print()


def compute_wilson_interval(proportion: float, trial_count: int) -> tuple[float, float]:
    """Return the 95% Wilson confidence interval of a proportion."""
    binomial_test = scipy.stats.binomtest(round(proportion * trial_count), trial_count)
    interval = binomial_test.proportion_ci(method="wilson")
    return interval.low, interval.high


def print_metrics(
    metric_values: dict[str, float],
    test_examples: list[Example],
    train_examples: list[Example],
    prefix: str = "",
) -> None:
    """Print each metric beside that of the majority-class baseline."""
    train_labels = [example.label for example in train_examples]
    y_true = [example.label for example in test_examples]
    majority_class = statistics.mode(train_labels)
    baseline = compute_metrics(y_true, [majority_class] * len(test_examples))
    untested_classes = sort_classes(set(train_labels) - set(y_true))
    for name, value in metric_values.items():
        line = f"{prefix}{name}: {value:.4f}"
        line += f" (always answering {majority_class}: {baseline[name]:.4f})"
        if name == "Accuracy":
            sample_size = count_unique_texts(test_examples)  # duplicates are not independent
            low, high = compute_wilson_interval(value, sample_size)
            line += f", 95% interval {low:.3f} to {high:.3f}"
        if name == "Macro-F1" and untested_classes:
            line += f", omitting classes with no test rows: {untested_classes}. {get_split_hint()}."
        print(line)


def print_report(
    classifier: Classifier,
    evaluation: EvaluationResult,
    train_examples: list[Example],
    non_duplicate_indices: list[int],
) -> None:
    y_true = [example.label for example in evaluation.test_examples]
    y_pred = [prediction.label for prediction in evaluation.predictions]
    report = metrics.classification_report(
        y_true, y_pred, labels=sort_classes(y_true), digits=4, zero_division=0
    )
    print("\n" + report)
    print_confusion_matrix(evaluation.confusion_matrix, classifier.classes)
    print_metrics(evaluation.test_metrics, evaluation.test_examples, train_examples)

    non_duplicate_examples = [evaluation.test_examples[index] for index in non_duplicate_indices]
    duplicate_count = len(evaluation.test_examples) - len(non_duplicate_examples)
    if duplicate_count > len(evaluation.test_examples) / 50:  # fewer than 1 in 50 has little effect
        print(f"Test texts that also occur in training: {duplicate_count:,}")
        prefix = "Without those duplicates, "
        if non_duplicate_examples:
            metric_values = compute_metrics(
                [y_true[index] for index in non_duplicate_indices],
                [y_pred[index] for index in non_duplicate_indices],
            )
            print_metrics(metric_values, non_duplicate_examples, train_examples, prefix)
        else:
            print(f"{prefix}no test rows remain.")


def print_improved_hint(classifier: Classifier) -> None:
    if not classifier.constants["improved"]:
        print("This is the post's recipe. For real labelling, train with IMPROVED = True.")


def print_summary(job: TrainingJob, classifier: Classifier) -> None:
    if job.input_path == POST_PATH and not IMPROVED:
        print(f"The post's own constants gave an accuracy of {POST_ACCURACY}, in one unseeded run.")
    print(f"The model and its predictions are in {job.output_directory}.")
    print_improved_hint(classifier)


# The figure


def plot_losses(axes: Any, losses: Losses) -> None:
    for split_name, mean_losses in losses.items():
        epochs = range(1, len(mean_losses) + 1)
        axes.plot(epochs, mean_losses, marker=".", label=split_name)
    axes.set(xlabel="Epoch", ylabel="Mean loss of the network", box_aspect=0.8)
    axes.locator_params(axis="x", integer=True)
    axes.legend()


def plot_confusion_matrix(axes: Any, matrix: np.ndarray, classes: list[str]) -> None:
    """Plot the counts, colored by row proportion so that rare classes are visible too."""
    row_totals = matrix.sum(axis=1, keepdims=True)
    proportions = matrix / row_totals.clip(min=1)  # a class may have no test rows
    axes.imshow(proportions, cmap="Blues", vmin=0, vmax=1)
    if len(classes) <= 30:  # with more, the counts would not fit
        for (row, column), count in np.ndenumerate(matrix):
            color = "white" if proportions[row, column] > 0.5 else "black"
            axes.text(column, row, str(count), color=color, ha="center", va="center")

    names = [truncate_text(name, 24) for name in classes]
    axes.set_xticks(range(len(names)), names, rotation=90 if len(names) > 3 else 0)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="Actual")
    axes.set_title("Test rows, shaded by proportion of the actual class", size="medium")


def plot_report(path: Path, classifier: Classifier, evaluation: EvaluationResult) -> None:
    from matplotlib import figure, rc_context  # optional, and slow to import

    losses_width = 4  # inches
    matrix_side = min(3.5 + 0.25 * len(classifier.classes), 30)
    figsize = losses_width + matrix_side + 1, matrix_side
    # Do not parse a label such as $5-$10 as mathtext, or warn of glyphs that the font lacks.
    with rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        fig = figure.Figure(figsize=figsize, layout="constrained")
        recipe = "The improved recipe" if IMPROVED else "The post's recipe"
        title = f"{recipe}, {CELL} cell: {format_metrics(evaluation.test_metrics)}"
        if 0 in evaluation.confusion_matrix.sum(axis=1):
            title += "\nMacro-F1 omits the classes with no test rows"
        fig.suptitle(title)
        loss_axes, matrix_axes = fig.subplots(1, 2, width_ratios=[losses_width, matrix_side])
        plot_losses(loss_axes, classifier.losses)
        plot_confusion_matrix(matrix_axes, evaluation.confusion_matrix, classifier.classes)
        fig.savefig(path)


# The CSV writer

# A spreadsheet evaluates a field that starts with = + - or @ as a formula (CSV injection). An
# apostrophe escapes it: =1 is written as '=1. To make that reversible, '=1 is written as ''=1.
SIGNED_NUMBER = r"[+-](\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?%?\Z"  # such as -1.5; not a formula
FORMULA_START = r"[\t\r]|[\s\0]*[-=+@－＝＋＠]"
SIGN_ONLY = r"[+-]\Z"  # not a formula either, and a common label
# Matches optional apostrophes, then a formula's start. Excludes a lone sign and signed numbers.
FORMULA_PATTERN = re.compile(rf"(?!{SIGN_ONLY})'*+(?!{SIGNED_NUMBER})({FORMULA_START})")


def escape_formula(value: str) -> str:
    return "'" + value if FORMULA_PATTERN.match(value) else value


def unescape_formula(value: str) -> str:
    return value[1:] if value.startswith("'") and FORMULA_PATTERN.match(value) else value


def extend_header(header: list[str], added_names: list[str]) -> list[str]:
    """Append added_names to the header, with the suffix _new on any name that already exists."""
    header = header.copy()
    for name in added_names:
        while name.casefold() in [existing_name.casefold() for existing_name in header]:
            name += "_new"
        header.append(name)
    return header


def format_prediction_fields(prediction: Prediction) -> list[str]:
    """Return the fields for predicted, each p_<class>, known_words and confidence."""
    class_probabilities = prediction.probabilities.tolist()
    probability_fields = [f"{probability:.6f}" for probability in class_probabilities]
    confidence = f"{max(class_probabilities):.6f}"
    return [
        escape_formula(prediction.label),
        *probability_fields,
        str(prediction.known_word_count),
        confidence,
    ]


def write_predictions(
    path: Path, header: list[str], classes: list[str], rows: Iterable[PredictedRow]
) -> None:
    """Write labelled.csv or predictions.csv: each row's input fields, then its prediction."""
    probability_columns = [f"p_{name}" for name in classes]
    prediction_columns = ["predicted", *probability_columns, "known_words", "confidence"]
    empty_fields = [""] * len(prediction_columns)
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the BOM
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)  # so that no semicolon splits a field
        output_header = extend_header(header, prediction_columns)
        writer.writerow([escape_formula(name) for name in output_header])
        for input_fields, prediction in rows:
            fields = [escape_formula(value) for value in input_fields]
            fields += format_prediction_fields(prediction) if prediction else empty_fields
            writer.writerow(fields)


# Atomic writes and backups

TRAINING_OUTPUTS = [
    "model.pt",
    "model.previous.pt",
    "predictions.csv",
    "predictions.previous.csv",
    "report.png",
    "report.previous.png",
]


def make_temporary_path(path: Path) -> Path:
    """Return a unique path in the same directory as `path`."""
    return path.with_name(f".unfinished-{secrets.token_hex(8)}-{path.name}")


def is_same_file(first: Path, second: Path) -> bool:
    # Compare the content too: samefile is always True on Windows drives that report inode 0.
    return first.exists() and first.samefile(second) and filecmp.cmp(first, second, shallow=False)


def check_output_paths(output_directory: Path, names: list[str]) -> None:
    """Raise InputError, before any work, if an output is unwritable or is an input file."""
    input_paths = [Path(path) for path in (INPUTFILE_PATH, PREDICT_PATH) if path]
    existing_output_paths = [
        output_directory / name for name in names if (output_directory / name).exists()
    ]
    for output_path in existing_output_paths:
        if any(is_same_file(input_path, output_path) for input_path in input_paths):
            raise InputError(f"This would overwrite the input {output_path}. Change {OUTPUT_DIR=}.")
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        write_test_path = make_temporary_path(output_directory / "write_test")
        write_test_path.touch()
        write_test_path.unlink()
        for output_path in existing_output_paths:
            if ".previous." not in output_path.name:  # back_up_file handles a locked backup
                output_path.open("r+b").close()  # fails while Excel has it open
    except OSError as error:
        raise InputError(f"Cannot write to {OUTPUT_DIR=}: {error}.") from error


def find_numbered_path(path: Path) -> Path:
    """For x.pt, return the first of x.1.pt, x.2.pt and so on that does not exist."""
    number = 1
    while path.with_stem(f"{path.stem}.{number}").exists():
        number += 1
    return path.with_stem(f"{path.stem}.{number}")


def back_up_file(path: Path, use_numbered_backups: bool = False) -> Path:
    """Rename x.pt to x.previous.pt, or to a numbered path. No older backup is overwritten."""
    if not use_numbered_backups:
        previous_path = path.with_stem(f"{path.stem}.previous")
        with suppress(OSError):  # if previous_path is locked, use a numbered path
            if previous_path.exists():
                previous_path.rename(find_numbered_path(path))
            return path.rename(previous_path)
    return path.rename(find_numbered_path(path))


@contextmanager
def write_atomically(path: Path, use_numbered_backups: bool = False) -> Iterator[Path]:
    """Yield a temporary path, then rename it to path. Back up path first if its content differs."""
    temporary_path = make_temporary_path(path)
    backup_path = None
    try:
        yield temporary_path
        if path.exists() and not filecmp.cmp(path, temporary_path, shallow=False):
            backup_path = back_up_file(path, use_numbered_backups)
        temporary_path.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write to {OUTPUT_DIR=}: {error}. The new {path.name} was not written."
        ) from error
    finally:
        with suppress(OSError):  # a failure here would mask the original error
            temporary_path.unlink(missing_ok=True)
        if backup_path:
            print_to_stderr(f"The old {path.name} differed, and is kept as {backup_path}.")


# Saving a training run's outputs


def save_figure(path: Path, classifier: Classifier, evaluation: EvaluationResult) -> None:
    """Write report.png. If that fails, back up the old one, which shows another model."""
    try:
        with write_atomically(path) as temporary_path:
            plot_report(temporary_path, classifier, evaluation)
        return
    except ModuleNotFoundError:
        command = f"{sys.executable} -m pip install matplotlib"
        print_to_stderr(f"For report.png, run `{command}` and train again.")
    except Exception as error:  # matplotlib raises many types, and the figure is optional
        print_to_stderr(f"report.png was not written: {error}")
    with suppress(OSError):  # there may be no old figure, or it may be locked
        backup_path = back_up_file(path)
        print_to_stderr(f"The old {path.name} is kept as {backup_path}.")


def save_results(
    output_directory: Path, classifier: Classifier, evaluation: EvaluationResult
) -> None:
    """Save the model first, so that a later failure cannot lose it."""
    with write_atomically(output_directory / "model.pt") as temporary_path:
        save_classifier(classifier, temporary_path)

    input_fields = [
        [str(example.row_number), example.text, example.label]
        for example in evaluation.test_examples
    ]
    rows = zip(input_fields, evaluation.predictions, strict=True)
    try:
        with write_atomically(output_directory / "predictions.csv") as temporary_path:
            write_predictions(temporary_path, ["row", "text", "actual"], classifier.classes, rows)
    finally:  # even if that fails, replace report.png, which still shows the earlier model
        save_figure(output_directory / "report.png", classifier, evaluation)


# --- 7. Entry point: validation of the constants, and main ---

# Validation of the constants


def is_int_in_range(value: object, minimum: int = 1, maximum: float = math.inf) -> bool:
    return type(value) is int and minimum <= value <= maximum  # isinstance would accept True


def is_path(value: object) -> bool:
    return isinstance(value, str | Path) and value != ""


def is_column(value: object) -> bool:
    is_name = type(value) is str and value.strip() != ""
    return is_name or is_int_in_range(value)


def is_encoding(value: Any) -> bool:
    try:
        "text".encode(value)
    except (LookupError, TypeError, ValueError):
        return False
    return True


def is_train_size(value: object) -> bool:
    is_fraction = type(value) is float and 0 < value < 1
    return is_fraction or is_int_in_range(value)


def is_learning_rate(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value <= 1000


def is_cell_type(value: object) -> bool:
    return value in [*ACTIVATIONS, *GATED_CELLS]


class Constraint(NamedTuple):
    """A constant's valid values, as a description and as a predicate."""

    description: str
    is_satisfied_by: Callable[[Any], bool]


PATH_CONSTRAINT = Constraint("a path (str)", is_path)
COLUMN_CONSTRAINT = Constraint("a column name (str) or number (int >= 1)", is_column)
ENCODING_CONSTRAINT = Constraint('an encoding, such as "cp1252"', is_encoding)
BOOL_CONSTRAINT = Constraint("True or False", lambda value: type(value) is bool)
POSITIVE_INT_CONSTRAINT = Constraint("an int >= 1", is_int_in_range)
DIMENSION_CONSTRAINT = Constraint("an int from 1 to 2048", partial(is_int_in_range, maximum=2048))
SEED_CONSTRAINT = Constraint(
    "an int from 0 to 2**32 - 1", partial(is_int_in_range, minimum=0, maximum=2**32 - 1)
)
OPTIONAL_PATH_CONSTRAINT = Constraint(
    "None or a path (str)", lambda value: value is None or is_path(value)
)
OPTIONAL_POSITIVE_INT_CONSTRAINT = Constraint(
    "None or an int >= 1", lambda value: value is None or is_int_in_range(value)
)


class ConstantSpec(NamedTuple):
    name: str
    constraint: Constraint
    is_saved: bool = True  # whether a training run prints it and stores it in the checkpoint
    is_used_in_prediction: bool = False  # whether it is also checked when PREDICT_PATH is set


CONSTANT_SPECS = [
    # Prediction needs INPUTFILE_PATH only to avoid overwriting that file.
    ConstantSpec("INPUTFILE_PATH", PATH_CONSTRAINT, is_saved=False, is_used_in_prediction=True),
    ConstantSpec("OUTPUT_DIR", PATH_CONSTRAINT, is_saved=False, is_used_in_prediction=True),
    ConstantSpec(
        "PREDICT_PATH", OPTIONAL_PATH_CONSTRAINT, is_saved=False, is_used_in_prediction=True
    ),
    ConstantSpec(
        "PREDICT_ENCODING", ENCODING_CONSTRAINT, is_saved=False, is_used_in_prediction=True
    ),
    ConstantSpec("TEXT_COLUMN", COLUMN_CONSTRAINT, is_used_in_prediction=True),
    ConstantSpec("LABEL_COLUMN", COLUMN_CONSTRAINT),
    ConstantSpec("ENCODING", ENCODING_CONSTRAINT),
    ConstantSpec("TRAIN_SIZE", Constraint("a row count or a fraction below 1", is_train_size)),
    ConstantSpec("SHUFFLE_SPLIT", BOOL_CONSTRAINT),
    ConstantSpec("REFIT", BOOL_CONSTRAINT),
    ConstantSpec("IMPROVED", BOOL_CONSTRAINT),
    ConstantSpec("CELL", Constraint(f"one of {[*ACTIVATIONS, *GATED_CELLS]}", is_cell_type)),
    ConstantSpec("EMBEDDING_DIM", DIMENSION_CONSTRAINT),
    ConstantSpec("HIDDEN_DIM", DIMENSION_CONSTRAINT),
    ConstantSpec("EPOCHS", OPTIONAL_POSITIVE_INT_CONSTRAINT),
    ConstantSpec("LEARNING_RATE", Constraint("a number above 0 and up to 1000", is_learning_rate)),
    ConstantSpec("BATCH_SIZE", POSITIVE_INT_CONSTRAINT),
    ConstantSpec("REMOVE_STOP_WORDS", BOOL_CONSTRAINT),
    ConstantSpec("CLEAN_TEXT", BOOL_CONSTRAINT),
    ConstantSpec("SEED", SEED_CONSTRAINT),
    ConstantSpec("USE_LEXICON", BOOL_CONSTRAINT),
]


def get_constant(name: str) -> Any:
    """Return the value of the global constant `name`."""
    if name not in globals():
        raise InputError(f"The constant {name} is missing. Is its name mistyped?")
    return globals()[name]


def get_effective_constants(job: TrainingJob, lexicon: Lexicon) -> dict[str, Any]:
    """Return the constants that a training run prints and stores, with lower-case keys."""
    names = [spec.name for spec in CONSTANT_SPECS if spec.is_saved]
    values = {name.lower(): get_constant(name) for name in names}
    # A failed download can change these two.
    values["train_size"] = job.train_size
    values["use_lexicon"] = bool(lexicon)
    return values


def check_constant_combinations() -> None:
    has_same_type = type(TEXT_COLUMN) is type(LABEL_COLUMN)
    is_same_column = normalize_column_name(TEXT_COLUMN) == normalize_column_name(LABEL_COLUMN)
    if is_same_column or not has_same_type:
        raise InputError(
            f"{TEXT_COLUMN=} and {LABEL_COLUMN=} must be different columns of one type "
            "(str or int)."
        )
    if IMPROVED and CELL not in GATED_CELLS:
        raise InputError(f"CELL must be one of {[*GATED_CELLS]} if IMPROVED; it is {CELL!r}.")
    if USE_LEXICON and not IMPROVED:
        raise InputError("USE_LEXICON must be False unless IMPROVED = True; it is True.")


def check_constants() -> None:
    is_training = get_constant("PREDICT_PATH") is None
    required_specs = [spec for spec in CONSTANT_SPECS if is_training or spec.is_used_in_prediction]
    for spec in required_specs:
        value = get_constant(spec.name)
        if not spec.constraint.is_satisfied_by(value):
            raise InputError(f"{spec.name} must be {spec.constraint.description}; it is {value!r}.")
    if is_training:
        check_constant_combinations()


# The entry point


def main() -> Classifier:
    """Train, or predict if PREDICT_PATH is set. Return the classifier, for use in a notebook."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may be unable to encode some labels
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        check_constants()
        if PREDICT_PATH is None:
            with use_single_thread(), warnings.catch_warnings():
                # scikit-learn warns about rare classes; report_rare_classes already covers them.
                warnings.filterwarnings("ignore", module="sklearn")
                return run_training()
        return run_prediction(Path(PREDICT_PATH), Path(OUTPUT_DIR))
    except BrokenPipeError:  # standard output was closed, as by `| head`
        sys.stdout = io.StringIO()  # otherwise the flush at exit would fail too
        raise SystemExit(141) from None  # exit status 128 + SIGPIPE
    except (InputError, OSError) as error:
        # Without `from None`, IPython would fail as it printed the chained traceback.
        raise SystemExit(f"Error: {error}") from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None  # exit status 128 + SIGINT (Ctrl-C)


if __name__ == "__main__":
    classifier = main()
