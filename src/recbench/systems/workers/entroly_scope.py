"""Lets a copy of Entroly's store be read."""

import hashlib
import importlib.util

_SCOPE = "recbench"


def use_one_scope() -> None:
    """Later releases show a store only at the path where it was written, and put that path's hash in each handle.

    Every retrieval gets its own copy of the store, which would then look empty. No setting turns this off.
    """
    if importlib.util.find_spec("entroly.compression_retrieval_store_safe"):
        from entroly import compression_retrieval_store_safe as scoped

        scoped.derive_recovery_scope = lambda *_, **__: (_SCOPE, hashlib.sha256(_SCOPE.encode()).hexdigest())
