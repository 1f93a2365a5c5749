"""Open-set identification in groups of five people. docs/verify.md describes the rule.

python benchmarks/identification.py CORPUS... [--model MODEL] [--split SPLIT]

Each person enrols three recordings of one session, and is tested on other sessions, or on other recordings in a
corpus without sessions. Everyone else in the corpus is a stranger. A manifest's `corpus` column divides it.
"""

import argparse
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from spkcore.api import load_model
from spkcore.cli.output import format_table
from spkcore.system.decisions import DECISION_COSTS
from spkcore.system.identification import compute_identification_threshold, find_candidates, score_matrix
from spkcore.system.inputs import EmbeddedUtterance
from spkcore.system.model import System
from spkcore.utils.errors import InputError

GROUP_SIZE = 5
ENROLLMENT_SIZE = 3
MAX_TESTS = 4  # for each speaker
MAX_SPEAKERS = 40
GROUP_COUNT = 200
ENROLLED_FILE_GROUP_COUNT = 4  # groups whose enrolled files are identified too
# Each column's title, and the counts of its numerator and denominator.
COLUMNS = {
    "Ranked first %": ("first", "tests"),
    "Named %": ("named", "tests"),
    "Named or probable %": ("probable", "tests"),
    "Misnamed %": ("misnamed", "tests"),
    "Strangers named %": ("strangers named", "strangers"),
    "Strangers named or probable %": ("strangers probable", "strangers"),
    "Enrolled files named %": ("files named", "files"),
}


class Speaker(NamedTuple):
    sex: str
    enrollment: list[EmbeddedUtterance]
    tests: list[EmbeddedUtterance]


def embed_usable_recordings(system: System, paths: pd.Series, count: int) -> list[EmbeddedUtterance]:
    """Embed the first `count` of `paths` that have enough speech."""
    recordings: list[EmbeddedUtterance] = []
    for path in paths:
        if len(recordings) == count:
            break
        try:
            recordings.append(system.embed_recording(path, voice="all"))
        except InputError:
            continue
    return recordings


def embed_speakers(system: System, labels: pd.DataFrame) -> list[Speaker]:
    """Embed a seeded sample of the speakers who have enough recordings."""
    speakers: list[Speaker] = []
    for _, rows in labels.sample(frac=1, random_state=0).groupby("speaker", sort=False):
        if "session" in rows:
            is_enrollment = rows["session"] == rows["session"].value_counts().index[0]
        else:
            is_enrollment = np.arange(len(rows)) < max(len(rows) // 2, ENROLLMENT_SIZE)
        if is_enrollment.all() or len(speakers) == MAX_SPEAKERS:
            continue
        enrollment = embed_usable_recordings(system, rows["path"][is_enrollment], ENROLLMENT_SIZE)
        tests = embed_usable_recordings(system, rows["path"][~is_enrollment], MAX_TESTS)
        if len(enrollment) == ENROLLMENT_SIZE and tests:
            speakers.append(Speaker(rows["sex"].iloc[0], enrollment, tests))
    return speakers


def stack_embeddings(recordings: list[EmbeddedUtterance]) -> np.ndarray:
    return np.stack([recording.embedding for recording in recordings])


def count_outcomes(system: System, speakers: list[Speaker], same_sex: bool) -> Counter[str]:
    """Count the outcomes in random groups. With `same_sex`, a group and its strangers all have one sex."""
    enrollments = [stack_embeddings(speaker.enrollment) for speaker in speakers]
    cohort_llrs = score_matrix(system, enrollments, np.vstack(enrollments)).reshape(len(speakers), len(speakers), -1)
    test_llrs = [score_matrix(system, enrollments, stack_embeddings(speaker.tests)) for speaker in speakers]
    cohort_speakers = np.repeat(np.arange(GROUP_SIZE), ENROLLMENT_SIZE)
    sexes = np.array([speaker.sex if same_sex else "" for speaker in speakers])
    rng = np.random.default_rng(0)
    counts: Counter[str] = Counter()
    for group_index in range(GROUP_COUNT):
        population = np.flatnonzero(sexes == rng.choice(sexes))
        if len(population) <= GROUP_SIZE:
            continue
        group = rng.choice(population, GROUP_SIZE, replace=False)
        group_llrs = cohort_llrs[np.ix_(group, group)].reshape(GROUP_SIZE, -1)
        threshold = compute_identification_threshold(group_llrs, cohort_speakers, DECISION_COSTS)
        for speaker_index in population:
            for llrs in test_llrs[speaker_index][group].T:
                is_probable = len(find_candidates(system, llrs, threshold)) == 1
                is_named = is_probable and bool(llrs.max() >= threshold)
                if speaker_index not in group:
                    counts.update({"strangers": 1, "strangers named": is_named, "strangers probable": is_probable})
                elif group[llrs.argmax()] == speaker_index:
                    counts.update(tests=1, first=1, named=is_named, probable=is_probable)
                else:
                    counts.update(tests=1, misnamed=is_named)
        if group_index < ENROLLED_FILE_GROUP_COUNT:
            group_enrollments = {str(index): enrollments[index] for index in group}
            for index in group:
                for recording in speakers[index].enrollment:
                    name = system.identify_embeddings(group_enrollments, recording).name
                    counts.update({"files": 1, "files named": name == str(index)})
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", help="Directories with a manifest.tsv of path, speaker, sex and split.")
    parser.add_argument("--model")
    parser.add_argument("--split", default="eval")
    arguments = parser.parse_args()
    system = load_model(arguments.model)
    rows = []
    for directory in arguments.corpora:
        labels = pd.read_csv(f"{directory}/manifest.tsv", sep="\t", dtype=str, keep_default_na=False)
        labels = labels[labels["split"] == arguments.split]
        labels = labels.assign(path=directory + "/" + labels["path"], corpus=labels.get("corpus", directory))
        for corpus_name, corpus_labels in labels.groupby("corpus"):
            speakers = embed_speakers(system, corpus_labels)
            for same_sex in (False, True) if len(speakers) > GROUP_SIZE else ():
                counts = count_outcomes(system, speakers, same_sex)
                rates = [f"{100 * counts[part] / max(counts[total], 1):.1f}" for part, total in COLUMNS.values()]
                rows.append([corpus_name, str(len(speakers)), "one sex" if same_sex else "mixed", *rates])
    print(format_table(["Corpus", "Speakers", "Groups", *COLUMNS], rows))


if __name__ == "__main__":
    main()
