"""The modules whose ``__all__`` is public, by the folder of their distribution. The API reference shows the same ones.

A name that ends in ``.**`` stands for a package and all its modules that have no leading underscore.
"""

PUBLIC_MODULES = {
    "core": [
        "seqloom",
        "seqloom.amp",
        "seqloom.audio",
        "seqloom.init",
        "seqloom.nested",
        "seqloom.models",
        "seqloom.models.encoder",
        "seqloom.models.decoder",
        "seqloom.models.conversions",
        "seqloom.search",
        "seqloom.errors",
        "seqloom.switches",
        "seqloom.tensor",
        "seqloom.plugins",
        "seqloom.backend",
        "seqloom.training",
        "seqloom.testing",
        "seqloom.testing.fixtures",
    ],
    "datasets": ["seqloom_datasets"],
    "engine": ["seqloom_engine"],
    "backend-torch": ["seqloom_torch"],
    "backend-tf": ["seqloom_tf"],
    "netdict": ["seqloom_netdict"],
    "compat-returnn": ["returnn.**"],
}

HOOK_MODULES = {
    "core": ["seqloom.backend.registry", "seqloom.training.group"],
    "datasets": ["seqloom_datasets.spec"],
    "engine": ["seqloom_engine.plugins"],
}
"""The modules that declare the plugins' hooks, which are their functions named ``seqloom_*``."""
