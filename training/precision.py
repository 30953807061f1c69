"""The precision that networks train in."""

import torch


def mixed_precision(device: str) -> torch.autocast:
    """Returns a context that computes in bfloat16, except on a CPU that lacks it: emulated, it is many times slower."""
    capabilities = torch.cpu.get_capabilities()
    is_native = device != "cpu" or any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return torch.autocast(device, torch.bfloat16, enabled=is_native)
