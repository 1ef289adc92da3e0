"""The base class of forward callbacks."""

from seqloom_engine.callback import ForwardCallback as ForwardCallbackIface

__all__ = ["ForwardCallbackIface"]
