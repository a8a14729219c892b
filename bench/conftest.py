"""The `compare` fixture: time our code beside its peers and the hardware's limit, and end the run with one table."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pytest
import torch
from rich import box
from rich.console import Console
from rich.table import Table

ROUND_SECONDS = 0.005  # quick calls are repeated until one round lasts this long
CONTENDER_SECONDS = 0.1  # rounds are repeated, at least three times, until they last this long
RESULTS = pytest.StashKey[list]()

Contender = Callable[[], object] | float  # something to time, or the seconds it takes


class DeviceClock:
    """Seconds on the GPU's own clock, read with a CUDA event once the queued work has finished."""

    def __init__(self):
        self.seconds, self.last = 0.0, None

    def __call__(self) -> float:
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        event.synchronize()
        self.seconds += self.last.elapsed_time(event) / 1000 if self.last else 0
        self.last = event
        return self.seconds


@dataclass
class Comparison:
    benchmark: Callable
    clock: Callable[[], float]
    record: Callable[[dict], None]

    def __call__(
        self,
        ours: Callable[[], object],
        peers: Mapping[str, Contender] | None = None,
        *,
        limit: Contender | None = None,
        items: int | None = None,
        n_bytes: int | None = None,
        slow: bool = False,
    ) -> object:
        """Time `ours` and each peer, and return what `ours` returned.

        `limit` is the least the hardware needs for the job. `items` and `n_bytes` are what one call handles.
        With `slow`, everything runs exactly once, with no warm-up. Otherwise times are medians.
        """
        if self.benchmark.disabled:
            return ours()
        rounds, calls = (1, 1) if slow else self._plan(ours)
        result = self.benchmark.pedantic(ours, rounds=rounds, iterations=calls)
        seconds = self.benchmark.stats.stats.median
        self.benchmark.extra_info.update(
            peer_seconds={name: self.time(peer, slow=slow) for name, peer in (peers or {}).items()},
            limit_seconds=limit and self.time(limit, slow=slow),
            items_per_second=items and items / seconds,
            bytes_per_second=n_bytes and n_bytes / seconds,
        )
        self.record({"seconds": seconds, **self.benchmark.extra_info})
        return result

    def time(self, contender: Contender, *, slow: bool = False) -> float:
        """Seconds a call. Use it to time a slow peer on part of the input, then pass the scaled figure as the peer."""
        if not callable(contender):
            return contender
        rounds, calls = (1, 1) if slow else self._plan(contender)
        return statistics.median(self._round(contender, calls) for _ in range(rounds))

    def _round(self, function: Callable[[], object], calls: int) -> float:
        start = self.clock()
        for _ in range(calls):
            function()
        return (self.clock() - start) / calls

    def _plan(self, function: Callable[[], object]) -> tuple[int, int]:
        """Warm up, then choose the number of rounds and of calls in each."""
        function()
        calls = 1
        while (seconds := self._round(function, calls) * calls) < ROUND_SECONDS:
            calls *= 2
        return max(3, round(CONTENDER_SECONDS / seconds)), calls


@pytest.fixture
def compare(benchmark, request) -> Comparison:
    marker = request.node.get_closest_marker("benchmark")
    clock = marker.kwargs.get("timer", time.perf_counter) if marker else time.perf_counter
    results = request.config.stash.setdefault(RESULTS, [])
    name = request.node.name.removeprefix("test_")
    return Comparison(benchmark, clock, lambda result: results.append({"name": name, **result}))


@pytest.fixture
def empty_store(tmp_path, monkeypatch):
    monkeypatch.setenv("CTX_CACHE_DIR", str(tmp_path / ".cache"))


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and "compare" in item.fixturenames:
            item.add_marker(pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"))
            item.add_marker(pytest.mark.benchmark(timer=DeviceClock().__call__))


def _with_prefix(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    prefixes = {"T": 1e12, "G": 1e9, "M": 1e6, "k": 1e3, "": 1, "m": 1e-3, "u": 1e-6, "n": 1e-9}
    prefix = next((prefix for prefix, size in prefixes.items() if value >= 0.9995 * size), "n")
    return f"{value / prefixes[prefix]:.3g} {prefix}{unit}"


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter, config):
    yield
    if not (results := config.stash.get(RESULTS, [])):
        return
    table = Table(
        "benchmark", "ours", "peer", "its time", "ratio", "of limit", "items", "memory", "peak", box=box.SIMPLE_HEAD
    )
    for column in (1, 3, 4, 5, 6, 7, 8):
        table.columns[column].justify = "right"
    for result in results:
        seconds, limit = result["seconds"], result["limit_seconds"]
        peers = sorted(result["peer_seconds"].items(), key=lambda peer: peer[1])
        table.add_row(
            result["name"].replace("[", r"\["),
            _with_prefix(seconds, "s"),
            "\n".join(name for name, _ in peers),
            "\n".join(_with_prefix(time, "s") for _, time in peers),
            "\n".join(f"{time / seconds:,.1f}x" for _, time in peers),
            f"{limit / seconds:.0%}" if limit else "",
            _with_prefix(result["items_per_second"], "/s"),
            _with_prefix(result["bytes_per_second"], "B/s"),
            _with_prefix(result.get("peak_bytes"), "B"),
        )
    card = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    terminalreporter.section(f"against the peers, fastest first (threads: {torch.get_num_threads()}{card})")
    Console(file=terminalreporter, width=200, color_system=None).print(table)


# What the kernels' benchmarks share.


@pytest.fixture
def episodes():
    """Makes (support [B,12,D], labels, query [B,2,D]) with six supports a side, in random order."""

    def make(batch, width, device="cpu", dtype=torch.float32):
        torch.manual_seed(0)
        labels = torch.rand(batch, 12, device=device).argsort() % 2
        support, query = (torch.empty(batch, n, width, device=device, dtype=dtype).uniform_(-1, 1) for n in (12, 2))
        return support, labels, query

    return make


@pytest.fixture
def copy_time(compare):
    """The seconds that a number of bytes takes on the GPU, at the rate of a large copy (read plus written)."""
    source = torch.rand(1 << 28, device="cuda")
    target = torch.empty_like(source)
    seconds_a_byte = compare.time(lambda: target.copy_(source)) / (2 * source.nbytes)
    return lambda n_bytes: n_bytes * seconds_a_byte


@pytest.fixture
def compiled(tmp_path_factory, monkeypatch):
    """torch.compile for one exact shape, which is its fastest. Code that it cached for AVX2 crashes under AVX-512."""
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inductor"))
    torch.compiler.reset()
    return lambda function: torch.compile(function, dynamic=False, fullgraph=True)


@pytest.fixture(scope="session")
def torch_cosines():
    """Standardized prototype scores as fast as plain torch has them, with no care for padding or empty classes."""

    def cosines(support, labels, query):
        member = torch.stack([1 - labels, labels], 1).to(support.dtype)  # [B,C,S]; cosines need only the class sums
        mean = support.mean(1, keepdim=True)
        centred = support - mean
        gain = 1 / (((centred * centred).sum(1, keepdim=True) / (support.shape[1] - 1)).sqrt() + 1e-4)
        z = (query - mean) * gain
        if torch.compiler.is_compiling():  # the compiler fuses sums, but calls a library for tiny matrix products
            prototypes = (member[..., None] * centred[:, None]).sum(2) * gain
            dots = (z[:, :, None] * prototypes[:, None]).sum(-1)
        else:
            prototypes = member @ centred * gain
            dots = z @ prototypes.mT
        return dots / (z.norm(dim=-1)[:, :, None] * prototypes.norm(dim=-1)[:, None])

    return cosines
