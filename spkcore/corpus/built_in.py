"""The corpora of real speech that ship as vectors. data/README.md describes their files."""

import os
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore import bundle
from spkcore.types.vector_set import VectorSet
from spkcore.utils.notices import Notice

LIBRISPEECH = "librispeech"
DIGITS = "digits"
POOLED = "pooled"
ATTRIBUTIONS = {  # by the values of the label `corpus`
    LIBRISPEECH: "LibriSpeech (Panayotov, Chen, Povey and Khudanpur, 2015; CC BY 4.0)",
    DIGITS: "AudioMNIST (Becker and others, 2018; MIT)",
    "actors": "CREMA-D (Cao and others, 2014; ODbL 1.0, contents DbCL 1.0)",
    "learners": "speechocean762 (Zhang and others, 2021; CC BY 4.0)",
    "words": "Speech Commands (Warden, 2018; CC BY 4.0)",
    "crowd": "Common Voice (Mozilla; Ardila and others, 2020; CC0)",
}


class BuiltInCorpus(NamedTuple):
    """How a built-in corpus is presented."""

    title: str  # in the dashboard
    description: str  # one line on what it shows
    style_column: str = "style"  # its name for the stored label `style`
    initial_condition: str = ""  # the condition that Explore opens on, if not the study's first


BUILT_IN_CORPORA = {  # by the CORPUS argument of `spkcore compare`
    LIBRISPEECH: BuiltInCorpus(
        "Audiobooks", "LibriSpeech: free text, across sessions. The tel and room channels are simulated."
    ),
    DIGITS: BuiltInCorpus("Fixed digits", "AudioMNIST: the same digits on one microphone, which is the easiest case."),
    "actors": BuiltInCorpus(
        "Emotional speech",
        "CREMA-D: short acted sentences in one studio. Conditions by emotion show what a change of mood costs.",
        style_column="emotion",
    ),
    "learners": BuiltInCorpus(
        "Children and learners",
        "speechocean762: learners of English on mobile phones. Conditions by age separate children from adults.",
        style_column="age",
    ),
    POOLED: BuiltInCorpus(
        "All corpora pooled",
        "One back end for six corpora. Judge it on one corpus's condition: 'all' adds easy trials between corpora.",
        initial_condition=f"{LIBRISPEECH}-{LIBRISPEECH}",
    ),
}


def resolve_built_in_name(corpus: str) -> str | None:
    """Return the key of BUILT_IN_CORPORA that a CORPUS argument names. "" is LibriSpeech, and an existing path none."""
    if not corpus:
        return LIBRISPEECH
    name = corpus.casefold()
    return name if name in BUILT_IN_CORPORA and not os.path.lexists(corpus) else None


def _add_attribution(vector_set: VectorSet, corpus_names: pd.Series) -> VectorSet:
    sources = "; ".join(ATTRIBUTIONS[name] for name in corpus_names.unique())
    text = f"Speech from {sources}. The front end was trained only on LibriSpeech's train split."
    return replace(vector_set, notes=(Notice("corpus_attribution", text),))


def _pool_corpora(librispeech: VectorSet, voices: VectorSet) -> VectorSet:
    """Join the recordings without their simulated copies. A corpus becomes a channel, which is what SN-LDA reads."""
    is_original = (librispeech.labels["channel"] == "mic") & librispeech.labels["split"].isin(["train", "eval"])
    originals = librispeech.select_rows(is_original)
    tables = [originals.labels.assign(corpus=LIBRISPEECH, style=""), voices.labels]
    labels = pd.concat(tables, join="inner", ignore_index=True)
    labels["channel"] = labels.pop("corpus")
    pooled = VectorSet(np.concatenate([originals.vectors, voices.vectors]), labels, voices.frontend)
    return _add_attribution(pooled, labels["channel"])


def load_built_in_corpus(name: str) -> dict[str, VectorSet]:
    """Load the vector sets of a key of BUILT_IN_CORPORA, by the name of the front end."""
    if name == LIBRISPEECH:
        return bundle.load_vector_sets()
    voices = bundle.load_voice_vectors()
    if name == POOLED:
        vector_set = _pool_corpora(bundle.load_vector_sets()[bundle.VOICES_FRONTEND], voices)
    else:
        subset = voices.select_rows(voices.labels["corpus"] == name)
        labels = subset.labels.rename(columns={"style": BUILT_IN_CORPORA[name].style_column})
        vector_set = _add_attribution(replace(subset, labels=labels), labels["corpus"])
    return {bundle.VOICES_FRONTEND: vector_set}
