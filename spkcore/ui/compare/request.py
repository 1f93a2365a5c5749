"""The inputs of a comparison, its cached result and the equivalent command."""

from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import numpy as np
import streamlit as st
from msgspec.structs import replace

from spkcore.experiment.compare import compare
from spkcore.experiment.export import format_compare_command
from spkcore.experiment.external_scores import ExternalScores
from spkcore.experiment.results import Comparison
from spkcore.experiment.study import Study
from spkcore.experiment.systems import ComparedSystem
from spkcore.experiment.tables import build_metric_table
from spkcore.metrics.costs import Costs
from spkcore.ui.common.display import display_progress, display_table
from spkcore.ui.common.sources import CorpusSource, CorpusStudies, load_studies
from spkcore.utils.progress import ProgressCallback, ignore_progress
from spkcore.workspace.models import MODEL_FILE
from spkcore.workspace.repository import make_unique_name


def _get_cached_scores(studies: CorpusStudies, external: ExternalScores, study: Study, condition: str) -> np.ndarray:
    cache_key = (external.cache_key, external.name, study, condition)
    return studies.get_or_compute(cache_key, lambda: external.score_trials(study, condition))


def is_model(external: ExternalScores) -> bool:
    """Return whether the scores are those of a saved or the bundled model, and not of a file or a baseline."""
    return "model" in external.command_options or "with_model" in external.command_options


class ComparisonRequest(NamedTuple):
    """Everything that determines a comparison."""

    source: CorpusSource
    systems: tuple[ComparedSystem, ...]
    conditions: tuple[str, ...]
    costs: Costs
    external_scores: tuple[ExternalScores, ...] = ()
    is_wlda_paper: bool = False
    calibrate: bool = False

    @property
    def studies(self) -> CorpusStudies:
        return load_studies(self.source)

    def prepare_external_scores(self) -> dict[str, ExternalScores]:
        """Return the external scores by a name that is unique in the comparison, with their scoring cached."""
        system_names = [system.name for system in self.systems]
        scores_by_name: dict[str, ExternalScores] = {}
        for external in self.external_scores:
            name = make_unique_name(external.name, [*system_names, *scores_by_name])
            score_trials = partial(_get_cached_scores, self.studies, external)
            scores_by_name[name] = replace(external, name=name, score_trials=score_trials)
        return scores_by_name

    def format_command(self, baseline: str) -> str:
        """Return the `spkcore compare` command that gives this comparison."""
        options = self.source.get_command_options()
        if self.calibrate == self.is_wlda_paper:  # By default, the command calibrates all but the paper's systems.
            options["calibrate"] = self.calibrate
        score_files = []
        for external in self.external_scores:
            options.update(external.command_options)
            if not external.command_options:
                score_files.append(ComparedSystem(external.name))
        if any(external.name == baseline and is_model(external) for external in self.external_scores):
            # The command names a model after its file, not after its workspace entry.
            baseline = f"Model {MODEL_FILE}" if "model" in options else "Bundled model"
        systems = [] if self.is_wlda_paper else [*self.systems, *score_files]
        return format_compare_command(
            self.source.command_argument, systems, self.conditions, self.costs, baseline, **options
        )

    @property
    def cache_key(self) -> Hashable:
        """The key of the comparison in the cache of `studies`."""
        external_keys = tuple((name, external.cache_key) for name, external in self.prepare_external_scores().items())
        return self.systems, self.conditions, self.costs, self.calibrate, external_keys

    def compute_comparison(self, progress: ProgressCallback = ignore_progress, is_preview: bool = False) -> Comparison:
        """Compare the systems. A preview has neither intervals nor calibration."""
        return compare(
            self.studies,
            self.systems,
            conditions=self.conditions,
            costs=self.costs,
            external_scores=list(self.prepare_external_scores().values()),
            progress=progress,
            intervals=not is_preview,
            calibrate=self.calibrate and not is_preview,
        )

    def run_comparison(self) -> Comparison:
        """Return the cached comparison. While the intervals are computed, the page shows the EERs alone."""
        placeholder = st.empty()

        def compute_with_preview() -> Comparison:
            with placeholder.container(), display_progress() as progress:
                preview = self.compute_comparison(progress, is_preview=True)
                st.markdown("**EER (%)**, with intervals to follow")
                display_table(build_metric_table(preview))
                return self.compute_comparison(progress)

        comparison = self.studies.get_or_compute(self.cache_key, compute_with_preview)
        placeholder.empty()
        return replace(comparison, corpus=self.source.name)
