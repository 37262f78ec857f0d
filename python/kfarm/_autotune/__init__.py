"""`@kfarm.autotune`: CUDA source as a Python function that tunes itself on first use."""

from .decorator import Autotuned, autotune
from .launch import Launch, cdiv
from .module import autotune_module

__all__ = ["Autotuned", "Launch", "autotune", "autotune_module", "cdiv"]
