"""spkcore against its peers, on the same data and cores. docs/speed.md has the results.

    python benchmarks/speed.py SHARED [JOB ...] [--baseline CHECKOUT]

SHARED holds speech/ and kaldi/. The jobs system, backend, score and gmm need Kaldi on PATH.
The machine should be idle.
"""

import argparse
import compileall
import shutil
import tempfile
from functools import partial
from pathlib import Path

import workloads
from command_timings import benchmark_command_features, benchmark_commands, benchmark_score
from feature_timings import benchmark_features
from kaldi_comparison import benchmark_backend, benchmark_gmm, benchmark_system
from measure import SPKCORE_COMMAND, measure_command, measure_workload, print_measurement
from scale import benchmark_cluster, benchmark_scale

import spkcore
from spkcore.bundle import list_example_clips


def benchmark_metrics(data_directory: Path, work_directory: Path) -> None:
    measurement = measure_workload(workloads.time_detection_metrics, 1, "spkcore")
    for library in ("sklearn", "llreval"):
        peer = measure_workload(workloads.time_detection_metrics, 1, library)
        print_measurement("EER and minDCF of a million scores", measurement, peer, library)


def benchmark_default_recipe(data_directory: Path, work_directory: Path) -> None:
    command = [*SPKCORE_COMMAND, "train", data_directory / "speech", "-o", work_directory / "model"]
    print_measurement("The default recipe, two cores", measure_command(command, 2))


def benchmark_large_backends(data_directory: Path, work_directory: Path) -> None:
    for projection in ("lda", "wlda", "wmfd"):
        measurement = measure_workload(workloads.time_large_backend, 2, projection)
        print_measurement(f"{projection} and PLDA on a million vectors, two cores", measurement)


def benchmark_fishervoice(data_directory: Path, work_directory: Path) -> None:
    measurement = measure_workload(workloads.time_large_backend, 2, "fishervoice")
    print_measurement("Fishervoice and PLDA on a million vectors, two cores", measurement)


KALDI_JOBS = {"system": benchmark_system, "backend": benchmark_backend, "score": benchmark_score, "gmm": benchmark_gmm}
JOBS = {
    **KALDI_JOBS,
    "metrics": benchmark_metrics,
    "commands": benchmark_commands,
    "features": benchmark_command_features,
    "default": benchmark_default_recipe,
    "large": benchmark_large_backends,
    "fishervoice": benchmark_fishervoice,
    "width": benchmark_features,
    "scale": benchmark_scale,
    "cluster": benchmark_cluster,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path, metavar="SHARED")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; the default is all")
    parser.add_argument("--baseline", type=Path, metavar="CHECKOUT", help="another version, for the job commands")
    options = parser.parse_args()
    jobs = JOBS | {"commands": partial(benchmark_commands, baseline_directory=options.baseline)}
    job_names = options.jobs or list(JOBS)
    for name in job_names:
        if name not in JOBS:
            parser.error(f"there is no job {name!r}: choose from {', '.join(JOBS)}")
        if name in KALDI_JOBS and not shutil.which("ivector-mean"):
            parser.error(f"the job {name} needs Kaldi's programs on PATH")
    if not (options.data_directory / "speech").is_dir():
        parser.error(f"{options.data_directory} has no directory speech/")
    # Compile the modules and the audio kernels first, so that no job's time includes the compilation.
    compileall.compile_dir(Path(spkcore.__file__).parent, quiet=1)
    example_paths = list(list_example_clips().values())[:2]
    measure_command([*SPKCORE_COMMAND, "verify", *example_paths], 2)
    for name in job_names:
        with tempfile.TemporaryDirectory() as work_directory:
            jobs[name](options.data_directory.absolute(), Path(work_directory))


if __name__ == "__main__":
    main()
