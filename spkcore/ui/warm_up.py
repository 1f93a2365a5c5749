"""Work that the first pages need, done while the server waits for its first browser."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from spkcore.experiment.compare import rename_reduced_systems
from spkcore.experiment.systems import SystemSpec, contenders
from spkcore.metrics.costs import SRE08
from spkcore.ui.common.opening_view import INITIAL_CORPUS_ID
from spkcore.ui.common.sources import list_built_in_sources, load_studies
from spkcore.ui.common.state import DEFAULT_COMPARED_CONFIGS, simplify_config
from spkcore.ui.compare.request import ComparisonRequest
from spkcore.utils.errors import InputError


def fill_initial_caches() -> None:
    """Load the initial corpus and run Compare's default comparison, which includes Fishervoice's neighbour search."""
    source = next(source for source in list_built_in_sources() if source.id == INITIAL_CORPUS_ID)
    with suppress(InputError):  # A page that needs the same result displays the message.
        studies = load_studies(source)
        vector_set_name, study = next(iter(studies.items()))
        specs = [SystemSpec(vector_set_name, simplify_config(config, study)) for config in DEFAULT_COMPARED_CONFIGS]
        systems = tuple(rename_reduced_systems(studies, contenders(specs)))
        request = ComparisonRequest(source, systems, tuple(study.conditions), SRE08)
        studies.get_or_compute(request.cache_key, request.compute_comparison)


@asynccontextmanager
async def warm_up_in_background(app: object) -> AsyncIterator[None]:
    """The server's lifespan handler. A page that asks for a result meanwhile waits for it, and repeats no work."""
    threading.Thread(target=fill_initial_caches, daemon=True).start()
    yield
