"""The train/test split, and duplicate detection."""

import re
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from messages import DUPLICATE_COUNT_LINE
from support import CASES_DIRECTORY, make_examples, read_csv, split_examples

import rnn_sentiment as rnn


def split_labels(labels, **overrides):
    # Split each number in two, since texts that differ only in a long number are duplicates.
    return split_examples(
        [
            rnn.Example(row, f"text {row // 10} {row % 10}", label)
            for row, label in enumerate(labels)
        ],
        **overrides,
    )


@pytest.mark.parametrize("train_size", [8, 0.8])
def test_split_examples_keeps_file_order_for_count_or_fraction(train_size):
    train_examples, test_examples = split_labels("ab" * 5, TRAIN_SIZE=train_size)
    assert [example.row_number for example in train_examples] == list(range(8))
    assert [example.row_number for example in test_examples] == [8, 9]


@given(class_counts=st.lists(st.integers(1, 60), min_size=1, max_size=5), seed=st.integers(0, 99))
def test_shuffle_split_is_seeded_stratified_and_complete(class_counts, seed):
    labels = [
        str(label)
        for label, class_count in enumerate([40, 40, *class_counts])
        for _ in range(class_count)
    ]
    train_examples, test_examples = split_labels(
        labels, TRAIN_SIZE=0.8, SHUFFLE_SPLIT=True, SEED=seed
    )
    assert (train_examples, test_examples) == split_labels(
        labels, TRAIN_SIZE=0.8, SHUFFLE_SPLIT=True, SEED=seed
    )
    assert sorted(example.row_number for example in train_examples + test_examples) == list(
        range(len(labels))
    )
    assert test_examples == sorted(test_examples)
    assert train_examples != sorted(train_examples)
    in_train_set = Counter(example.label for example in train_examples)
    for label, class_count in Counter(labels).items():
        assert in_train_set[label] >= 1
        assert abs(in_train_set[label] - 0.8 * class_count) <= 3


@pytest.mark.parametrize("train_size", [10, 9000, 0.01, 0.99])
def test_split_examples_empty_train_or_test_set_raises(train_size):
    with pytest.raises(rnn.InputError, match="TRAIN_SIZE=.* 10 usable rows"):
        split_labels("ab" * 5, TRAIN_SIZE=train_size)


def test_split_examples_class_without_training_rows_raises():
    with pytest.raises(rnn.InputError, match="'c' has no training rows. Set SHUFFLE_SPLIT"):
        split_labels("aaaabbbbcc", TRAIN_SIZE=0.8)


@pytest.mark.parametrize(("labels", "is_shuffled"), [("abababaaaa", False), ("aaaaaaaaab", True)])
def test_split_examples_single_class_test_set_raises(labels, is_shuffled):
    with pytest.raises(rnn.InputError, match="one class, 'a'.*SHUFFLE_SPLIT"):
        split_labels(labels, TRAIN_SIZE=0.8, SHUFFLE_SPLIT=is_shuffled)


@given(
    duplicates=st.lists(st.tuples(st.integers(0, 29), st.sampled_from(["{} ", " {}", "{}\n"]))),
    seed=st.integers(0, 99),
)
def test_shuffle_split_keeps_duplicates_in_one_set(duplicates, seed):
    rows = [(f"flight {n}", "ab"[n % 2]) for n in range(80)]
    rows += [(template.format(f"FLIGHT  {n}"), "a") for n, template in duplicates[:30]]
    parts = split_examples(make_examples(rows), TRAIN_SIZE=0.6, SHUFFLE_SPLIT=True, SEED=seed)
    in_train_set, in_test_set = ({example.text.split()[1] for example in part} for part in parts)
    assert not in_train_set & in_test_set
    assert sorted(parts[0] + parts[1]) == make_examples(rows)


@given(
    text=st.sampled_from(["Lost my bag", "so good 😍", "oh no :(", "บริการแย่มาก", "Flight 4471"]),
    start=st.sampled_from(
        ["", "RT @x: ", "rt @x_1: RT @y ", "@united ", ".@a @b ", "“", "RT: @x "]
    ),
    end=st.sampled_from(["", " !!!", "…", " https://t.co/aB1", " www.x.org/1 @z", " &quot;", "。"]),
    change_case=st.sampled_from([str, str.upper]),
)
def test_make_duplicate_key_ignores_retweet_prefix_handles_urls_and_punctuation(
    text, start, end, change_case
):
    assert rnn.make_duplicate_key(start + change_case(text) + end) == rnn.make_duplicate_key(text)


def test_make_duplicate_key_distinguishes_words_numbers_emoji_and_emoticons():
    ends = [
        "",
        "😍",
        "😡",
        "❤️",
        ":)",
        ":(",
        ":D",
        "<3",
        "-_-",
        "12",
        "45",
        "123",
        "art @x",
        "ดี",
        "ดู",
    ]
    assert len({rnn.make_duplicate_key(f"my trip {end}") for end in ends}) == len(ends)


def test_shuffle_split_groups_retweets_with_originals(run_training, capsys):
    run_training(
        INPUTFILE_PATH=CASES_DIRECTORY / "retweets.csv", LABEL_COLUMN="label", SHUFFLE_SPLIT=True
    )
    texts = [row["text"] for row in read_csv("out/predictions.csv")]
    originals = Counter(re.search(r"\w+ by the \w+", text)[0] for text in texts)
    assert set(originals.values()) == {3}
    assert DUPLICATE_COUNT_LINE not in capsys.readouterr().out


def test_make_duplicate_key_ignores_value_of_long_numbers(run_training, capsys):
    data_constants = {
        "INPUTFILE_PATH": CASES_DIRECTORY / "order_numbers.csv",
        "LABEL_COLUMN": "label",
    }
    run_training(**data_constants, SHUFFLE_SPLIT=True)
    stems = Counter(row["text"].rstrip("0123456789") for row in read_csv("out/predictions.csv"))
    assert list(stems.values()) == [4, 4]
    run_training(**data_constants)
    assert f"{DUPLICATE_COUNT_LINE}: 8\n" in capsys.readouterr().out


def test_shuffle_split_test_rows_depend_on_seed(run_training):
    chosen = []
    for seed in 0, 1, 0:
        run_training(SHUFFLE_SPLIT=True, SEED=seed)
        chosen.append({row["row"] for row in read_csv("out/predictions.csv")})
    assert chosen[0] == chosen[2] and len(chosen[0] & chosen[1]) < 60


def test_shuffle_split_shuffles_duplicates_within_training_set():
    rows = make_examples((f"text {n}", "ab"[n % 2]) for n in range(50) for _ in range(2))
    train_examples, _ = split_examples(rows, TRAIN_SIZE=0.8, SHUFFLE_SPLIT=True)
    assert sum(first.text == second.text for first, second in pairwise(train_examples)) < 10
