"""Input size limits. Each is well above the size of real input, and docs/files.md lists them."""

from spkcore.utils.errors import InputError

MAX_UPLOAD_MB = 2_000
MAX_SECONDS = 6 * 3600  # one recording, or one segment of a longer file
MAX_SAMPLE_RATE = 768_000
MAX_CHANNELS = 32
MAX_UNPACKED_BYTES = 100 * 10**9  # one archive
MAX_EXPANSION = 200  # unpacked bytes for each packed byte, checked above FREE_BYTES
FREE_BYTES = 200 * 10**6
MAX_RECORDINGS = 5_000_000  # one corpus, archive or vector file
MAX_DIMENSIONS = 262_144  # a supervector of 4,096 components and 64 features
MAX_VALUES = 2 * 10**9  # vectors times dimensions
MAX_TABLE_BYTES = 8 * 10**9  # one text file
MAX_LINE_CHARACTERS = 10**7  # MAX_DIMENSIONS values in full precision take 7 million
MAX_WORKBOOK_CELLS = 10**7
MAX_LABEL_COLUMNS = 1_000
MAX_TRIALS = 50_000_000


def check_limit(amount: float, limit: float, name: str, unit: str) -> None:
    """Raise InputError if `amount` exceeds `limit`. `name` identifies the input and `unit` what was counted."""
    if amount > limit:
        raise InputError(f"{name} has {amount:,.0f} {unit}, and the limit is {limit:,.0f}.")
