"""The published results that bench/search.py runs on. docs/performance.md says where they are from.

Each space has a name, KERNEL/GPU, and a pattern for its files, which starts with the name of their
repository. Several files are repeats of one measurement. The search was fitted to all of these, so
only other kernels can show how it does on one that it has not met.
"""

from __future__ import annotations

HUB = "benchmark_hub/cachefiles"
OLD_HUB = "benchmark_hub/currently_unused/cachefiles/KernelTuner data"
REPEATS = "GPU_benchmarking_paper/irace_tune/stochastic_cache_files"

PUBLISHED = {
    **{
        f"{kernel}/{gpu}": f"{HUB}/{kernel}/{gpu}.json.gz"
        for kernel in ("convolution_milo", "dedispersion_milo")
        for gpu in ("A100", "A4000", "A6000", "MI250X", "W6600", "W7800")
    },
    **{
        f"{kernel}/{gpu}": f"{OLD_HUB}/{kernel}/{gpu}.json.gz"
        for kernel in ("convolution", "gemm", "pnpoly")
        for gpu in ("RTX_2080_Ti", "RTX_3060_laptop", "RTX_3090", "RTX_Titan")
    },
    **{
        f"{kernel.lower()}/{gpu}": f"{REPEATS}/{kernel}_{gpu}_processed_run*.json"
        for kernel in ("convolution", "GEMM", "pnpoly")
        for gpu in ("GTX_1080Ti", "GTX_Titan_X", "K20", "P100", "RTX_2070_SUPER", "V100")
    },
    "adding/A100": "PhD-autotuning/old_cached_data_used/adding_kernel/*_sw_adding_kernel.json",
    "convolution_milo/MI50": f"{OLD_HUB}/convolution_milo/mi50.json.gz",
    "convolution_streams/GTX_Titan_X": "kernel_tuner_paper/convolution_streams/*_brute_force.json",
    "gemm/MI50": f"{REPEATS}/MI50_GEMM_processed_run*.json",
    "gemm/Vega": "kernel_tuner_paper/gemm_amd/gemm_amd_brute_force.json",
    "quadratic_difference": "tuning_kernels/tuning-quadratric-diff-20162906.txt",
}
