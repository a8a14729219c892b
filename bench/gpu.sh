#!/usr/bin/env bash
# Build offline, then run the GPU tests, compute-sanitizer and the GPU benchmarks. Needs no download and no data.
#
#     bench/gpu.sh [OUT [STAGE...]]      OUT defaults to build/gpu; the stages are tests, sanitize and bench
set -uo pipefail
cd "$(dirname "$0")/.."
out=${1:-build/gpu}
stages=" ${*:2} "
[[ $# -gt 1 ]] || stages=" tests sanitize bench "
python=${PYTHON:-python3}
site=${SITE:-$(mktemp -d)} # set SITE to keep the build and use it again
mkdir -p "$out"

if [[ ! -d $site/ctx_ops ]]; then
    CTX_CUDA=1 "$python" -m pip install --verbose --no-index --no-build-isolation \
        --no-deps --no-compile --target "$site" . >"$out/build.log" 2>&1 || { tail -n 40 "$out/build.log"; exit 1; }
    echo "built after $SECONDS s; kernels that spill registers: $(grep -c 'spilled' "$out/build.log")"
fi
export PYTHONPATH=$site PYTHONUNBUFFERED=1
"$python" -c 'import ctx_ops, torch; print(torch.cuda.get_device_name(), torch.__version__, ctx_ops.build_info())' || exit

# Only files that mention the marker are collected, as others may import what a bare GPU machine lacks.
mapfile -t test_files < <(grep -rl --include='test_*.py' --exclude-dir=ops 'mark\.gpu' tests)
mapfile -t bench_files < <(grep -rl --include='test_*.py' 'mark\.gpu' bench | sort)
pytest=("$python" -m pytest -q -m gpu -p no:cacheprovider --tb=short --continue-on-collection-errors)

declare -A jobs
start() { # NAME COMMAND...
    OMP_NUM_THREADS=2 "${@:2}" >"$out/$1.log" 2>&1 &
    jobs[$1]=$!
}

# Clean runs mean something only if these options catch a kernel that is told of four rows too many.
memcheck_sees_an_overrun() {
    local report
    report=$("${memcheck[@]}" "$python" -c '
import torch
from ctx_ops import kernels, launcher
logits, out = torch.ones(64, 2, device="cuda"), torch.ones(68, device="cuda")
launcher.launch(kernels.MARGIN_OR, False, logits, (68, 2, logits, None, 0.0, out))
torch.cuda.synchronize()' 2>&1)
    [[ $report == *"Invalid __global__ read"* ]] && echo passed || { echo "failed: $report"; return 1; }
}

if [[ $stages == *" tests "* ]]; then
    start tests "${pytest[@]}" tests/ops "${test_files[@]}"
fi
if [[ $stages == *" sanitize "* ]]; then
    # Without torch's caching allocator, and with a gap after each allocation, memcheck sees where a tensor ends.
    sanitizer=(env PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 --kernel-name kns=3ctx4cuda)
    memcheck=("${sanitizer[@]}" --tool memcheck --padding 64)
    small_tests=("${pytest[@]}" tests/ops -k 'not (compiles or opcheck or graphs or huge)')
    start memcheck "${memcheck[@]}" "${small_tests[@]}"
    start racecheck "${sanitizer[@]}" --tool racecheck "${small_tests[@]}"
    start canary memcheck_sees_an_overrun
fi
status=0
for name in "${!jobs[@]}"; do
    wait "${jobs[$name]}" || { status=1; grep -E '^(FAILED|ERROR|E  |=========)' "$out/$name.log" | head -n 20; }
    echo "$name, after $SECONDS s: $(grep -E 'passed|failed|SUMMARY' "$out/$name.log")"
done

if [[ $stages == *" bench "* ]]; then # alone on the card
    "${pytest[@]}" "${bench_files[@]}" --benchmark-only --benchmark-quiet --benchmark-json "$out/bench.json" 2>&1 |
        tee "$out/bench.log" || status=1
fi
echo "finished after $SECONDS s with status $status"
exit $status
