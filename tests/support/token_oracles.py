"""The reference libraries of MDS, Megatron and datatrove, without what needs their pins."""

import importlib
import importlib.util
import sys
import types

import torch  # noqa: F401


def hollow(*packages):
    """Lets their modules be imported without running the packages' own imports."""
    for name in packages:
        if name not in sys.modules:
            module = types.ModuleType(name)
            module.__path__ = importlib.util.find_spec(name).submodule_search_locations
            sys.modules[name] = module


def streaming():
    hollow("streaming", "streaming.base")
    return types.SimpleNamespace(
        MDSWriter=importlib.import_module("streaming.base.format").MDSWriter,
        LocalDataset=importlib.import_module("streaming.base.local").LocalDataset,
        merge_index=importlib.import_module("streaming.base.util").merge_index,
    )


def megatron():
    hollow("megatron.core")
    utils = types.SimpleNamespace(log_single_rank=lambda *_, **__: None)
    sys.modules.setdefault("megatron.core.utils", utils)
    hollow("megatron.core.datasets")
    return importlib.import_module("megatron.core.datasets.indexed_dataset")


def datatrove_file():
    hollow("datatrove.pipeline.tokens")
    return importlib.import_module("datatrove.pipeline.tokens.tokenizer").TokenizedFile
