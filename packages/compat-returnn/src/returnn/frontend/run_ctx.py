"""The context of a step."""

from seqloom import Loss, RunCtx, batch_dim, get_run_ctx, init_forward_step_run_ctx, init_train_step_run_ctx

__all__ = ["Loss", "RunCtx", "batch_dim", "get_run_ctx", "init_forward_step_run_ctx", "init_train_step_run_ctx"]
