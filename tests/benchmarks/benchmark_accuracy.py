"""The benchmark's untimed parts: metrics over seeds, on every core. benchmark.py runs them.

Each part takes the path of the second data set, or None.
"""

import contextlib
import io
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

import baselines
import numpy as np
import torch
from ablations import ABLATIONS
from support import (
    CELL_TYPES,
    EDITS,
    IMPROVED_CONSTANTS,
    ROOT_DIRECTORY,
    TWEETS_PATH,
    apply_edit,
    disable_matplotlib,
    edit_constants,
    fit_on_examples,
    make_tokenizer,
    print_row,
    read_examples,
    score_predictor,
    split_examples,
)

import rnn_sentiment as rnn

FIGURE_PATH = ROOT_DIRECTORY / "tests/benchmarks/seeds.png"
NO_LEXICON_CONSTANTS = IMPROVED_CONSTANTS | {"USE_LEXICON": False}
HOTEL_REVIEWS = [
    "I asked for two double rooms and they gave me two single rooms",
    "I asked for two single rooms and they gave me two double rooms",
]


def make_airline_split(**overrides):
    """Return a job: the training examples, the test examples and the overridden constants."""
    return *split_examples(read_examples(TWEETS_PATH), **overrides), overrides


def split_second_dataset(path):
    """Return a pool for training and validation, and 4,000 test examples."""
    examples = read_examples(path, LABEL_COLUMN="label")
    random.Random(0).shuffle(examples)
    return examples[:-4000], examples[-4000:]


def sample_split(examples, size, seed):
    """Return `size` random examples, and up to 2,000 of the others."""
    shuffled = random.Random(seed).sample(examples, len(examples))
    return shuffled[:size], shuffled[size : size + 2000]


@contextlib.contextmanager
def suppress_output():
    torch.set_num_threads(1)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield


def fit_without_output(train_examples, test_examples, overrides):
    with suppress_output():
        return fit_on_examples(train_examples, test_examples, **overrides)


def score_script(train_examples, test_examples, overrides, ablation="nothing"):
    """Return accuracy and macro-F1, or None on divergence. `ablation` is a key of ABLATIONS."""
    try:
        with ABLATIONS[ablation]():
            return list(
                score_predictor(
                    fit_without_output(train_examples, test_examples, overrides).predict,
                    test_examples,
                ).values()
            )
    except rnn.DivergenceError:
        return None


def score_baseline(train_examples, test_examples, overrides, class_weight=None):
    _, texts, labels = zip(*train_examples, strict=True)
    return list(
        score_predictor(baselines.fit_tfidf(texts, labels, class_weight), test_examples).values()
    )


def map_in_processes(function, jobs):
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return list(pool.map(function, *zip(*jobs, strict=True)))


def score_best_baseline(jobs):
    """Return the baseline's better value of each metric, with or without balanced classes."""
    trials = [
        map_in_processes(partial(score_baseline, class_weight=w), jobs) for w in (None, "balanced")
    ]
    accuracies, f1s = (max(np.array(trials)[:, :, i], key=np.mean) for i in (0, 1))
    return list(zip(accuracies, f1s, strict=True))


def score_majority_baseline(test_examples):
    return list(score_predictor(lambda texts: ["negative"] * len(texts), test_examples).values())


def format_mean_and_std(scores):
    """Format the mean ± standard deviation of accuracy (%) and of macro-F1."""
    finished = np.array([pair for pair in scores if pair])
    failures = f"{len(scores) - len(finished)} of {len(scores)} diverge"
    if not len(finished):
        return failures, ""
    mean, std = finished.mean(axis=0), finished.std(axis=0, ddof=min(1, len(finished) - 1))
    note = f" ({failures})" if len(finished) < len(scores) else ""
    return f"{100 * mean[0]:.1f} ± {100 * std[0]:.1f}{note}", f"{mean[1]:.3f} ± {std[1]:.3f}"


def format_max_deviation(scores):
    """Format the largest deviation of one seed from the mean, in accuracy and in macro-F1."""
    finished = np.array([pair for pair in scores if pair])
    if not len(finished):
        return ""
    accuracy, f1 = abs(finished - finished.mean(axis=0)).max(axis=0)
    return f"max deviation: {100 * accuracy:.1f}, {f1:.3f}"


def plot_seeds(rows, lines):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 2.6), layout="constrained")
    axes = figure.subplots()
    for name, scores in rows.items():
        axes.plot(100 * np.array(scores)[:, 0], [name] * len(scores), "o", alpha=0.6)
    for name, accuracy in lines.items():
        axes.axvline(100 * accuracy, color="grey", linestyle="--", linewidth=1, zorder=0)
        axes.text(100 * accuracy, len(rows) - 0.45, f"{name} {accuracy:.2%}", ha="center")
    axes.set(xlabel="Accuracy on the 5,640 test tweets (%)", ylim=(-0.5, len(rows) - 0.5))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(FIGURE_PATH, dpi=110)


def benchmark_seeds(second_dataset_path):
    """Score the default recipe over 10 seeds and the improved one over 5. Plot seeds.png."""

    def score_seeds(count, overrides):
        return map_in_processes(
            score_script, [make_airline_split(**overrides, SEED=s) for s in range(count)]
        )

    test_examples = make_airline_split()[1]
    rows = {
        "Default, 10 seeds": score_seeds(10, {}),
        "TF-IDF + LinearSVC": score_best_baseline([make_airline_split()]),
        "IMPROVED, no lexicon, 5 seeds": score_seeds(5, NO_LEXICON_CONSTANTS),
        "IMPROVED, 5 seeds": score_seeds(5, IMPROVED_CONSTANTS),
    }
    for name, scores in rows.items():
        print_row(name, *format_mean_and_std(scores), " ".join(f"{pair[0]:.4f}" for pair in scores))
    print_row("Always negative", *format_mean_and_std([score_majority_baseline(test_examples)]))
    plot_seeds(
        rows,
        {
            "The post": rnn.POST_ACCURACY,
            "Always negative": score_majority_baseline(test_examples)[0],
        },
    )


HYPERPARAMETER_CHANGES = [
    ("BATCH_SIZE", 64),
    ("TRAIN_SIZE", 12000),
    ("SHUFFLE_SPLIT", True),
    ("EMBEDDING_DIM", 200),
    ("HIDDEN_DIM", 50),
    ("EPOCHS", 5),
    ("EPOCHS", 100),
    ("LEARNING_RATE", 0.05),
    ("REMOVE_STOP_WORDS", False),
    ("CLEAN_TEXT", True),
    *(("CELL", cell) for cell in ("tanh", "relu", "gru", "lstm")),
]


def benchmark_hyperparameters(second_dataset_path):
    """Change one constant at a time, at batch size 64, over 5 seeds. Last: majority baseline."""
    for name, value in HYPERPARAMETER_CHANGES:
        jobs = [
            make_airline_split(**{"BATCH_SIZE": 64, name: value}, SEED=seed) for seed in range(5)
        ]
        baseline = f"{100 * score_majority_baseline(jobs[0][1])[0]:.1f}"
        scores = map_in_processes(score_script, jobs)
        print_row(
            f"`{name} = {value!r}`",
            *format_mean_and_std(scores),
            format_max_deviation(scores),
            baseline,
        )


def score_edit(name, seed):
    """Return accuracy, macro-F1, and the lowest and last test loss, for one exercise."""
    edited = {"__name__": "__main__"}
    with tempfile.TemporaryDirectory() as directory, suppress_output(), disable_matplotlib():
        source = edit_constants(
            BATCH_SIZE=64, SEED=seed, INPUTFILE_PATH=str(TWEETS_PATH), OUTPUT_DIR=directory
        )
        try:
            exec(apply_edit(source, name), edited)
        except SystemExit as error:
            if not isinstance(error.__context__, edited["DivergenceError"]):
                raise
            return None
    classifier, test_examples = edited["classifier"], make_airline_split()[1]
    losses = classifier.losses["test"]
    return *score_predictor(classifier.predict, test_examples).values(), min(losses), losses[-1]


def benchmark_edits(second_dataset_path):
    """Score the README's exercises, at batch size 64, over 5 seeds."""
    for name in EDITS:
        results = map_in_processes(score_edit, [(name, seed) for seed in range(5)])
        losses = [f"{result[2]:.2f} to {result[3]:.2f}" for result in results if result]
        scores = format_mean_and_std([result and result[:2] for result in results])
        print_row(name, *scores, f"test loss, lowest to last: {', '.join(losses)}")


def benchmark_semeval(second_dataset_path):
    """Train on five random samples of each size from the second data set; test on 4,000 rows."""
    if not second_dataset_path:
        return print("Skipped: no second data set was named.")
    pool, test_examples = split_second_dataset(second_dataset_path)
    for size in 500, 2400:
        draws = [
            (sample_split(pool, size, seed)[0], test_examples, {"SEED": seed}) for seed in range(5)
        ]
        for name, recipe in ("IMPROVED", IMPROVED_CONSTANTS), ("no lexicon", NO_LEXICON_CONSTANTS):
            jobs = [
                (train_examples, test_examples, recipe | seed)
                for train_examples, test_examples, seed in draws
            ]
            print_row(
                f"{size:,} rows", name, *format_mean_and_std(map_in_processes(score_script, jobs))
            )
        print_row(f"{size:,} rows", "tfidf", *format_mean_and_std(score_best_baseline(draws)))


def make_validation_splits(second_dataset_path):
    """Return (training, validation) pairs by name. None contains a test example."""
    rows = make_airline_split()[0]
    airlines, reasons = (
        baselines.read_column(TWEETS_PATH, name) for name in ("airline", "negativereason")
    )
    by_airline = [
        [
            [row for row in rows if (airlines[row.row_number - 1] == name) == side]
            for side in (False, True)
        ]
        for name in ("United", "Southwest", "Delta")
    ]
    relabelled = [row._replace(label=reasons[row.row_number - 1].lower()) for row in rows]
    complaints = [row for row in relabelled if row.label]
    sets = {
        "airlines": by_airline,
        "500 airline rows": [
            (sample_split(train_examples, 500, 0)[0], rest) for train_examples, rest in by_airline
        ],
        "complaint reasons": [sample_split(complaints, 2400, seed) for seed in range(3)],
    }
    for size in (500, 2400) if second_dataset_path else ():
        pool = split_second_dataset(second_dataset_path)[0]
        sets[f"{size:,} SemEval rows"] = [sample_split(pool, size, seed) for seed in range(3)]
    return sets


def score_ablation(name, jobs):
    """Return accuracy (%) and macro-F1 for each job."""
    return np.array(map_in_processes(partial(score_script, ablation=name), jobs)) * [100, 1]


def format_metric_deltas(deltas):
    (accuracy, f1), std = deltas.mean(axis=0), deltas.std(axis=0, ddof=1)
    return f"{accuracy:+.1f} ± {std[0]:.1f}", f"{f1:+.3f} ± {std[1]:.3f}"


def benchmark_ablations(second_dataset_path):
    """Report each ablation's change in the metrics: validation splits, then the post's split."""
    pairs = [
        pair for pairs in make_validation_splits(second_dataset_path).values() for pair in pairs
    ]
    held_out = [(*pair, IMPROVED_CONSTANTS | {"SEED": seed}) for seed, pair in enumerate(pairs)]
    posts_split = [make_airline_split(**IMPROVED_CONSTANTS, SEED=seed) for seed in range(3)]
    jobs = held_out + posts_split
    unablated = score_ablation("nothing", jobs)
    for name in list(ABLATIONS)[1:]:
        deltas = score_ablation(name, jobs) - unablated
        print_row(
            name,
            *format_metric_deltas(deltas[: len(pairs)]),
            *format_metric_deltas(deltas[len(pairs) :]),
        )


def benchmark_complaint_reasons(second_dataset_path):
    """Score a task other than sentiment, the reason for a complaint, on 3 validation splits."""
    draws = make_validation_splits(None)["complaint reasons"]
    jobs = [(*pair, IMPROVED_CONSTANTS | {"SEED": seed}) for seed, pair in enumerate(draws)]
    print_row("IMPROVED", *format_mean_and_std(map_in_processes(score_script, jobs)))
    print_row("tfidf", *format_mean_and_std(score_best_baseline(jobs)))


def compute_calibration_gaps(examples, held_out_examples, overrides):
    """Return mean confidence minus accuracy on held-out rows, with and without calibration."""
    train_examples, test_examples = split_examples(
        examples, **overrides, SHUFFLE_SPLIT=True, TRAIN_SIZE=0.8
    )
    classifier, gaps = fit_without_output(train_examples, test_examples, overrides), []
    accuracy = score_predictor(classifier.predict, held_out_examples)["Accuracy"]
    for model in (
        classifier,
        replace(classifier, calibration=replace(classifier.calibration, temperature=1)),
    ):
        confidence = model.predict_proba(example.text for example in held_out_examples).max(axis=1)
        gaps.append(confidence.mean() - accuracy)
    return gaps


def benchmark_calibration(second_dataset_path):
    """Report mean confidence minus accuracy on held-out rows, over 5 samples of each file."""
    pools = {"airline": make_airline_split()[0]}
    pools["complaint reasons"] = sum(make_validation_splits(None)["complaint reasons"][0], [])
    if second_dataset_path:
        pools["SemEval"] = split_second_dataset(second_dataset_path)[0]
    for name, pool in pools.items():
        for size in 600, 3000:
            jobs = [
                (*sample_split(pool, size, seed), IMPROVED_CONSTANTS | {"SEED": seed})
                for seed in range(5)
            ]
            gaps, raw = np.array(map_in_processes(compute_calibration_gaps, jobs)).T
            gap = f"{gaps.mean():+.3f} ± {gaps.std(ddof=1):.3f}, worst {abs(gaps).max():.3f}"
            print_row(f"{size:,} {name} rows", gap, f"without the temperature {raw.mean():+.3f}")


def predict_hotel_reviews(train_examples, test_examples, overrides):
    classifier = fit_without_output(train_examples, test_examples, overrides)
    return classifier.predict(HOTEL_REVIEWS), classifier.predict_proba(HOTEL_REVIEWS).round(
        2
    ).tolist()


def benchmark_word_order(second_dataset_path):
    """Predict two reviews that differ only in word order: the post's recipe, then the improved."""
    for predictions in map_in_processes(
        predict_hotel_reviews, [make_airline_split(), make_airline_split(**IMPROVED_CONSTANTS)]
    ):
        print_row(*predictions)


def compute_gradient_norms(classifier, tokens, label):
    """Return the norm of the loss's gradient for each token's embedding, last token first."""
    embeddings = []

    def retain_gradient(layer, inputs, output):
        output.retain_grad()
        embeddings.append(output)

    with classifier.model.word_embeddings.register_forward_hook(retain_gradient):
        loss = -classifier.model([tokens])[0, classifier.classes.index(label)]
    loss.backward()
    return embeddings[0].grad.norm(dim=2).flatten().flip(0).numpy()


def measure_gradient_decay(train_examples, test_examples, overrides):
    """Return the mean norms: tweets at tokens 2 and 15 from the end, long texts at 2 and 100."""
    classifier = fit_without_output(train_examples, test_examples, overrides)
    pairs = [(classifier.tokenizer(example.text), example.label) for example in train_examples]
    tweets = [(tokens, label) for tokens, label in pairs if len(tokens) >= 15][:200]
    long_texts = []
    for end in range(7, len(tweets), 7):  # seven tweets joined, with the last one's label
        tokens = [token for tweet_tokens, _ in tweets[end - 7 : end] for token in tweet_tokens]
        long_texts.append((tokens[-100:], tweets[end - 1][1]))
    tweet_norms = [compute_gradient_norms(classifier, *pair)[[1, 14]] for pair in tweets]
    long_norms = [compute_gradient_norms(classifier, *pair)[[1, 99]] for pair in long_texts]
    return *np.mean(tweet_norms, axis=0), *np.mean(long_norms, axis=0)


def benchmark_gradients(second_dataset_path):
    """Report how many times smaller the gradient is at an early token, over 5 seeds."""
    print_row("CELL", "tweet, token 15 from the end", "long text, token 100 from the end")
    for cell in CELL_TYPES:
        jobs = [make_airline_split(BATCH_SIZE=64, CELL=cell, SEED=seed) for seed in range(5)]
        norms = np.array(map_in_processes(measure_gradient_decay, jobs))
        factors = norms[:, 0] / norms[:, 1], norms[:, 2] / norms[:, 3]
        print_row(cell, *(f"{np.median(f):.2g} ({f.min():.2g} to {f.max():.2g})" for f in factors))


def measure_retraining(seed):
    """Return the printed and the held-out accuracy, before and after adding 200 checked rows."""
    examples = random.Random(seed).sample(make_airline_split()[0], 6000)
    old_examples, new_examples, held_out = examples[:1000], examples[1000:3000], examples[3000:]
    overrides = IMPROVED_CONSTANTS | {"SEED": seed, "REFIT": True}

    def fit_and_score(file_examples):
        split = split_examples(file_examples, SEED=seed, SHUFFLE_SPLIT=True, TRAIN_SIZE=0.8)
        classifier = fit_without_output(*split, overrides)
        held_out_accuracy = score_predictor(classifier.predict, held_out)["Accuracy"]
        return classifier, [classifier.calibration.test_score["Accuracy"], held_out_accuracy]

    old_classifier, before = fit_and_score(old_examples)
    confidences = old_classifier.predict_proba(example.text for example in new_examples).max(axis=1)
    checked_examples = [new_examples[index] for index in confidences.argsort()[:200]]
    new_classifier, after = fit_and_score(old_examples + checked_examples)
    return *before, *after, score_predictor(new_classifier.predict, checked_examples)["Accuracy"]


def benchmark_retraining(second_dataset_path):
    """Retrain on 1,000 rows plus the 200 least confident of 2,000 others, over 5 samples."""
    results = np.array(map_in_processes(measure_retraining, [(seed,) for seed in range(5)]))
    names = "printed, before", "held out, before", "printed, after", "held out, after", "added rows"
    for name, accuracies in zip(names, 100 * results.T, strict=True):
        print_row(name, f"{accuracies.mean():.1f} ± {accuracies.std(ddof=1):.1f}")


def report_error_analysis(second_dataset_path):
    """Report the causes of the post's low accuracy."""
    train_examples, test_examples, _ = make_airline_split()
    tokenizer = make_tokenizer()
    negations = tokenizer.stop_words & rnn.NEGATIONS
    negated = [
        not negations.isdisjoint(e.text.lower().split(" ")) for e in train_examples + test_examples
    ]
    print_row("tweets that lose a negation to the stop list", f"{np.mean(negated):.1%}")

    training_vocabulary = {word for e in train_examples for word in tokenizer(e.text)}
    ends_with_oov = [tokenizer(e.text)[-1] not in training_vocabulary for e in test_examples]
    print_row("test tweets that end on a word not in training", f"{np.mean(ends_with_oov):.1%}")

    airlines = np.isin(baselines.read_column(TWEETS_PATH, "airline"), ["American", "US Airways"])
    for name, part in ("training", train_examples), ("test", test_examples):
        proportion = np.mean([airlines[example.row_number - 1] for example in part])
        negative = score_majority_baseline(part)[0]
        print_row(name, f"American or US Airways {proportion:.2%}", f"negative {negative:.1%}")


PARTS = {
    "seeds": benchmark_seeds,
    "advice": benchmark_hyperparameters,
    "edits": benchmark_edits,
    "semeval": benchmark_semeval,
    "reasons": benchmark_complaint_reasons,
    "ingredients": benchmark_ablations,
    "calibration": benchmark_calibration,
    "retraining": benchmark_retraining,
    "gradients": benchmark_gradients,
    "word_order": benchmark_word_order,
    "causes": report_error_analysis,
}
