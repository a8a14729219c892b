CPU_ENTRIES: dict[str, int]
CPU_EXTENSIONS: set[str]
CUDA_ENTRY: int

def check_labels(data: int, count: int, classes: int, sides: bool, /) -> None: ...
def cuda_runs_on(device: int, /) -> bool: ...
def launch(
    entry: int,
    kernel: int,
    dtype: int,
    backward: bool,
    fields: tuple[object, ...],
    threads: int,
    device: int,
    stream: int,
    workspace: int,
    /,
) -> int: ...
