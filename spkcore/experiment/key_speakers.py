"""The speakers of a key's trials, for the bootstrap: from labels where there are any, and from the key itself."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from spkcore.io.ids import match_ids
from spkcore.utils.notices import Notice

MAX_PREFIX_PARTS = 12


class KeySpeakers(NamedTuple):
    """The speaker of each side of each trial, as indices into `names`.

    An impostor who has no target trial and no label cannot be told from the others, so each such recording is one
    entry of `names`. `target_speaker_count` excludes them.
    """

    enrollment: np.ndarray
    test: np.ndarray
    names: pd.Index  # a speaker's label, or else one of the speaker's ids
    target_speaker_count: int
    notes: tuple[Notice, ...]

    @property
    def count(self) -> int:  # type: ignore[override]
        """The length of `names`."""
        return len(self.names)


class _TrialGraph(NamedTuple):
    """A key as a graph. The nodes are the distinct enrolment ids followed by the distinct test ids."""

    ids: pd.Index
    enrollment_nodes: np.ndarray
    test_nodes: np.ndarray
    is_target: np.ndarray

    def compare_speakers(self, node_speakers: np.ndarray) -> np.ndarray:
        """Return whether each trial has one speaker."""
        return node_speakers[self.enrollment_nodes] == node_speakers[self.test_nodes]

    def count_conflicts(self, node_speakers: np.ndarray) -> int:
        """Count the trials whose label disagrees with these speakers."""
        return int(np.count_nonzero(self.compare_speakers(node_speakers) != self.is_target))

    def find_components(self, node_groups: np.ndarray) -> np.ndarray:
        """Number the sets of `node_groups` that target trials join, and return each node's number."""
        edges = (node_groups[self.enrollment_nodes[self.is_target]], node_groups[self.test_nodes[self.is_target]])
        group_count = node_groups.max() + 1
        graph = coo_array((np.ones(len(edges[0]), bool), edges), (group_count, group_count))
        return connected_components(graph, directed=False)[1][node_groups]


def _build_trial_graph(key: pd.DataFrame) -> _TrialGraph:
    enrollment_ids = key["enrol"].astype("category").cat
    test_ids = key["test"].astype("category").cat
    return _TrialGraph(
        ids=enrollment_ids.categories.append(test_ids.categories).astype("str"),
        enrollment_nodes=enrollment_ids.codes.to_numpy(np.int64),
        test_nodes=test_ids.codes.to_numpy(np.int64) + len(enrollment_ids.categories),
        is_target=key["target"].to_numpy(bool),
    )


def iterate_id_prefixes(ids: pd.Index) -> Iterator[pd.Index]:
    """Yield the first 1, 2, ... parts of ids such as `id10270/video/1.wav` or `19-198-0001`."""
    for separator_count in range(MAX_PREFIX_PARTS):
        yield ids.str.replace(rf"^((?:[^/\\_-]*[/\\_-]){{{separator_count}}}[^/\\_-]*).*", r"\1", regex=True)


def _infer_node_speakers(graph: _TrialGraph) -> tuple[np.ndarray, pd.Index, str]:
    """Return each node's speaker from the key alone, a name for each node, and a description of the method."""
    for prefixes in iterate_id_prefixes(graph.ids):
        prefix_codes, _ = pd.factorize(prefixes)
        is_same_speaker = graph.compare_speakers(prefix_codes)
        if not is_same_speaker[graph.is_target].all():
            break  # A longer prefix would separate these target trials too.
        if np.array_equal(is_same_speaker, graph.is_target):
            return prefix_codes, prefixes, "the start of each id, which agrees with every label of the key"
    # An id on both sides is usually one recording, but numbered models and tests can collide.
    candidates = [graph.find_components(groups) for groups in (pd.factorize(graph.ids)[0], np.arange(len(graph.ids)))]
    method = "the key: recordings that target trials join are one speaker"
    return min(candidates, key=graph.count_conflicts), graph.ids, method


def infer_key_speakers(key: pd.DataFrame, labels: pd.DataFrame | None = None) -> KeySpeakers:
    """Find the speakers of a table of `enrol`, `test` and `target`. `labels` has the columns `id` and `speaker`.

    An id without a label, such as a model's, takes that of a recording with which it has a target trial.
    """
    graph = _build_trial_graph(key)
    node_names = pd.Series(np.nan, range(len(graph.ids)), "str")
    if labels is not None:
        label_rows = match_ids(graph.ids, labels["id"])
        node_names = labels["speaker"].replace("", None).reset_index(drop=True).reindex(label_rows)
        node_names = node_names.reset_index(drop=True)
    notes = []
    if unlabeled_count := int(node_names.isna().sum()):
        inferred_speakers, fallback_names, method = _infer_node_speakers(graph)
        node_names = node_names.fillna(node_names.groupby(inferred_speakers).transform("first"))
        is_named = node_names.notna().to_numpy()
        node_speakers = np.where(is_named, -1 - pd.factorize(node_names)[0], inferred_speakers)
        node_names = node_names.fillna(pd.Series(fallback_names))
        subject = "Speakers" if unlabeled_count == len(graph.ids) else f"Speakers of {unlabeled_count:,} unlabelled ids"
        notes.append(Notice("speakers_inferred", f"{subject} were taken from {method}."))
    else:
        node_speakers, _ = pd.factorize(node_names)
    _, first_nodes, node_speakers = np.unique(node_speakers, return_index=True, return_inverse=True)
    if conflict_count := graph.count_conflicts(node_speakers):
        text = f"In {conflict_count:,} trials the key's label disagrees with the speakers. The key's label is used."
        notes.append(Notice("key_conflicts_with_speakers", text))
    enrollment_speakers = node_speakers[graph.enrollment_nodes]
    return KeySpeakers(
        enrollment=enrollment_speakers,
        test=node_speakers[graph.test_nodes],
        names=pd.Index(node_names.iloc[first_nodes]),
        target_speaker_count=len(np.unique(enrollment_speakers[graph.is_target])),
        notes=tuple(notes),
    )
