"""I-vectors, and the training of their extractor on a corpus."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain, starmap
from typing import TYPE_CHECKING, Literal

import numpy as np
from msgspec import field

from spkcore.config import Count
from spkcore.frontend.base import MIN_TASK_SIZE, FrontendFitResult
from spkcore.frontend.total_variability import Accumulators, TotalVariability
from spkcore.frontend.ubm import Ubm, UbmFrontend, UbmFrontendConfig
from spkcore.utils.notices import Notice
from spkcore.utils.parallel import get_worker_count, limit_blas_threads, map_tasks
from spkcore.utils.progress import track_progress

if TYPE_CHECKING:
    from spkcore.frontend.shard import Shard
    from spkcore.frontend.speech_data import ShardGroup, SpeechData

WARM_UP_ROWS_PER_RANK = 8  # utterances per column of T that are enough for the first EM steps
CROSS_FITTED_STEPS = 2  # with one, training speakers still score too well, and the calibration accepts more impostors
REFIT_SPEAKER_LIMIT = 800  # from this many speakers on, T barely overfits any one, and refitting would be slow

FoldModels = dict[int, TotalVariability]
"""For each fold, the T that was estimated without it."""


class IVector(UbmFrontend, frozen=True, eq=False, tag="ivector"):
    total_variability: TotalVariability = field(name="model")

    def extract_embeddings(self, speech_fbanks: Sequence[np.ndarray]) -> np.ndarray:
        return self.total_variability.extract_ivectors(map(self.ubm.compute_statistics, speech_fbanks))


def _cache_statistics(shards: "list[Shard]", ubm: Ubm) -> np.ndarray:
    """Write the shards' statistics to the cache, and return the one row per item that `map_shards` expects."""
    return np.zeros(sum(len(ubm.load_shard_statistics(shard)) for shard in shards))


def _iterate_group_statistics(group: "ShardGroup", ubm: Ubm) -> Iterator[np.ndarray]:
    return chain.from_iterable(starmap(ubm.load_shard_statistics, group))


def _accumulate_group(group: "ShardGroup", ubm: Ubm, model: TotalVariability) -> Accumulators:
    return model.accumulate_statistics(_iterate_group_statistics(group, ubm))


def _initialize_from_group(group: "ShardGroup", ubm: Ubm, rank: int) -> TotalVariability:
    return TotalVariability.initialize_by_pca(list(_iterate_group_statistics(group, ubm)), rank)


def _extract_shard_ivectors(shards: "list[Shard]", frontend: IVector) -> np.ndarray:
    statistics = chain.from_iterable(map(frontend.ubm.load_shard_statistics, shards))
    return frontend.total_variability.extract_ivectors(statistics)


def _run_em_step(
    groups: "list[tuple[int, ShardGroup]]", ubm: Ubm, model: TotalVariability, fold_models: FoldModels
) -> tuple[TotalVariability, FoldModels]:
    """Return the next T and, if `groups` span several folds, a T for each fold from the other folds' accumulators."""
    tasks = [(group, ubm, fold_models.get(fold, model)) for fold, group in groups]
    fold_sums: dict[int, Accumulators] = {}
    for accumulators, (fold, _) in zip(map_tasks(_accumulate_group, tasks, "threads"), groups, strict=True):
        fold_sums[fold] = fold_sums[fold].add_in_place(accumulators) if fold in fold_sums else accumulators
    first_sums, *other_sums = fold_sums.values()
    if not other_sums:
        return TotalVariability.from_accumulators(first_sums), {}
    total = reduce(Accumulators.add_in_place, other_sums, first_sums.copy())
    next_fold_models = {
        fold: TotalVariability.from_accumulators(total.subtract_fold(sums))
        for fold, sums in fold_sums.items()
        if fold >= 0
    }
    return TotalVariability.from_accumulators(total), next_fold_models


class IVectorConfig(UbmFrontendConfig, frozen=True, tag="ivector"):
    """An i-vector extractor whose T has `rank` columns and is trained for `n_iterations` EM steps.

    T overfits its training speech, whose i-vectors would then be distributed unlike those of new speakers. So the last
    steps are cross-fitted: each fold of speakers gets a T from the other folds' accumulators, in one shared basis, and
    its i-vectors come from that T. The saved T comes from all the accumulators.

    That basis still depends on every fold. With `refit`, calibration scores each fold in a basis that was trained
    from scratch without it.

    With `initialization` "pca", T starts from the principal components of a sample, and needs fewer steps.
    """

    rank: Count = field(name="rank", default=200)
    n_iterations: Count = field(name="iterations", default=8)
    refit: bool = field(name="refit", default=False)
    initialization: Literal["random", "pca"] = field(name="initialization", default="random")

    def train_frontend(self, data: "SpeechData") -> FrontendFitResult:
        from spkcore.corpus.splits import CALIBRATION_FOLD, FOLD_COUNT

        ubm = self.ubm.train_ubm(data)
        row_mask = self.ubm.select_training_rows(data)
        row_count = int(row_mask.sum())
        rank = min(self.rank, max(2, row_count // 4), ubm.gmm.means.size)
        notes = ubm.notes
        if rank < self.rank:
            text = f"{row_count:,} utterances and this UBM support a T of rank {rank}, so {self.rank} was reduced."
            notes += (Notice("rank_reduced", text),)

        stage_suffix = "" if self.ubm.sex == "pooled" else f" ({self.ubm.sex})"
        data.map_shards(_cache_statistics, lambda fold: ubm, "Collecting statistics" + stage_suffix)
        model, ivectors = self._fit_extractor(data, ubm, row_mask, rank, stage_suffix)

        folds = data.labels["fold"].to_numpy()
        # With calibration speakers, the calibration is not cross-fitted, and would not use the refitted extractors.
        uses_folds = CALIBRATION_FOLD not in folds and set(range(FOLD_COUNT)) <= set(folds[row_mask])
        held_out_ivectors = []
        if self.refit and uses_folds and data.labels["speaker"][row_mask].nunique() < REFIT_SPEAKER_LIMIT:
            for fold in range(FOLD_COUNT):
                fold_suffix = f"{stage_suffix} without fold {fold + 1}"
                _, fold_ivectors = self._fit_extractor(data, ubm, row_mask & (folds != fold), rank, fold_suffix)
                held_out_ivectors.append(fold_ivectors)
        return FrontendFitResult(IVector(ubm, model), ivectors, notes, tuple(held_out_ivectors))

    def _initialize_model(self, data: "SpeechData", ubm: Ubm, row_mask: np.ndarray, rank: int) -> TotalVariability:
        if self.initialization == "random":
            return TotalVariability.initialize_randomly((*ubm.gmm.means.shape, rank), data.seed)
        sample_mask = data.sample_rows(row_mask, WARM_UP_ROWS_PER_RANK * rank)
        [(_, group)] = data.group_shards(sample_mask, sample_mask.sum(), by_fold=False)
        [model] = map_tasks(_initialize_from_group, [(group, ubm, rank)])
        return model

    def _fit_extractor(
        self, data: "SpeechData", ubm: Ubm, row_mask: np.ndarray, rank: int, stage_suffix: str
    ) -> tuple[TotalVariability, np.ndarray]:
        """Return a T that is trained on the masked rows, and the i-vectors of all rows."""
        stage = f"Training T of rank {rank}{stage_suffix}"
        data.progress(stage, 0, self.n_iterations)
        model = self._initialize_model(data, ubm, row_mask, rank)
        fold_models: FoldModels = {}
        warm_up_stride = max(1, int(row_mask.sum()) // (WARM_UP_ROWS_PER_RANK * rank))
        for remaining_steps in track_progress(range(self.n_iterations, 0, -1), self.n_iterations, stage, data.progress):
            is_cross_fitted = remaining_steps <= CROSS_FITTED_STEPS
            stride = 1 if is_cross_fitted else warm_up_stride
            step_mask = row_mask & (np.cumsum(row_mask) % stride == remaining_steps % stride)
            # A task's accumulators have the same size for any number of utterances, so each worker gets one task.
            task_size = max(step_mask.sum() / get_worker_count(), MIN_TASK_SIZE)
            groups = data.group_shards(step_mask, task_size, by_fold=is_cross_fitted)
            with limit_blas_threads():
                model, fold_models = _run_em_step(groups, ubm, model, fold_models)
        model = TotalVariability(model.loadings.astype(np.float16))
        ivectors = data.map_shards(
            _extract_shard_ivectors,
            lambda fold: IVector(ubm, fold_models.get(fold, model)),
            f"Extracting i-vectors{stage_suffix}",
            "threads",
        )
        return model, ivectors
