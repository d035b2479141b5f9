"""Parts of the script's messages that tests expect to be absent.

A positive assertion uses each one too, so that a reworded message fails a test.
"""

LINE_NUMBERS_WARNING = "first lines"
RARE_CLASS_WARNING = "typo"
DUPLICATE_COUNT_LINE = "also occur in training"
OOV_RATE_LINE = "Out-of-vocabulary words"
EPOCH_LINE = "Epoch"
BACKUP_MESSAGE = "kept as"
