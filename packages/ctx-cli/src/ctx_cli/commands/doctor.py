"""ctx doctor"""

import platform

from ctx_cli.options import Device, Json, Precision
from ctx_cli.render.text import show_json


def command(device: Device = "auto", precision: Precision = "auto", json: Json = False) -> None:
    """Say what was built and what is in use."""
    import torch

    import ctx_ops
    from ctx_core.registry import plugins
    from ctx_core.runtime import Runtime
    from ctx_core.storage.store import store_path

    runtime = Runtime.choose(device, precision)
    facts = {
        **ctx_ops.build_info(),
        "device": str(runtime.device),
        "gpu": torch.cuda.get_device_name(runtime.device) if runtime.device.type == "cuda" else None,
        "precision": runtime.precision,
        "threads": torch.get_num_threads(),
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "store": str(store_path()),
        "broken_plugins": list(plugins().broken),
    }
    if json:
        return show_json(facts)
    for name, value in facts.items():
        print(f"{name.replace('_', ' '):16}{('no', 'yes')[value] if isinstance(value, bool) else value or 'none'}")
