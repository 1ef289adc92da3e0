"""The CTC loss by torch's kernel."""

import torch
import torch.nn.functional as F

from seqloom.backend import Array


def ctc_loss(scores: Array, labels: Array, lengths: Array, label_lengths: Array, blank: int, normalize: bool) -> Array:
    """See ``Backend.ctc_loss``."""
    log_probs = scores.log_softmax(2) if normalize else scores
    sizes = lengths.long(), label_lengths.long()
    losses = F.ctc_loss(log_probs.transpose(0, 1), labels.long(), *sizes, blank, "none", zero_infinity=True)
    if normalize or not log_probs.requires_grad:
        return losses
    # torch's gradient includes that of a log-softmax, which is exp(log_probs). Take it out again.
    real = torch.arange(scores.shape[1], device=scores.device) < lengths.to(scores.device)[:, None]
    mass = (log_probs.exp().sum(2) * real).sum(1) * (losses.detach() != 0)
    return losses - (mass - mass.detach())
