"""Choosing the device and the arithmetic."""

import ctypes
import platform
from functools import cache

import torch

from qa_models.errors import InputError
from qa_models.recipes import Precision

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def pick_device(name: str | None = None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        raise InputError(f"device: '{name}' is unknown; use cpu, cuda or cuda:N") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device: torch finds no GPU '{name}'")
    return device


def use_threads(threads: int | None) -> None:
    if threads is not None:
        if threads < 1:
            raise InputError(f"threads: should be a whole number from 1 up, found {threads}")
        torch.set_num_threads(threads)


@cache
def keep_freed_memory() -> None:
    """By default glibc hands each large tensor's pages back to the kernel, and every step faults them in anew."""
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(m_mmap_max, 0)
        libc.mallopt(m_trim_threshold, 2**31 - 1)


def compute_type(precision: Precision, device: torch.device) -> torch.dtype:
    if precision != "auto":
        return PRECISIONS[precision]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    native = torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available()
    return torch.bfloat16 if native else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", dtype, enabled=dtype != torch.float32)


def shape_multiple(device: torch.device, dtype: torch.dtype) -> int:
    """Sizes are rounded up to suit tensor cores, and where a kernel is compiled and kept for each shape."""
    return 16 if device.type != "cpu" else 1 if dtype == torch.float32 else 8
