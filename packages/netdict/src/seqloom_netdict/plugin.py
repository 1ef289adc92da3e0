"""The hooks by which the engine finds this package."""
