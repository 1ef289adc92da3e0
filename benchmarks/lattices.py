"""CTC forced alignment, and the transducer loss with its gradient, on random logits.

Choose with --impl. ``softmax`` is the floor for ``transducer``: normalising the same logits, and the gradient of that.
"""

import common
import numpy as np
import torch

import seqloom as sl

args = common.options(
    __doc__, ["align", "transducer", "softmax"], batch=16, frames=200, labels=40, classes=128, steps=5
)
if args.impl == "rf":  # The default of the harness.
    args.impl = "transducer"
sl.select_backend("torch")
rng, batch, classes = np.random.default_rng(0), sl.Dim(args.batch), sl.Dim(args.classes)
shares = common.lengths(rng, args.batch, 1000) / 1000
time, labels = (
    sl.Dim(sl.convert_to_tensor((shares * most).astype("int32"), dims=[batch])) for most in (args.frames, args.labels)
)
dims = [batch, time, classes] if args.impl == "align" else [batch, time, 1 + labels, classes]
raw = torch.from_numpy(rng.standard_normal([dim.width for dim in dims], "float32")).requires_grad_()
operands = {
    "logits": sl.convert_to_tensor(raw, dims=dims, feature_dim=classes),
    "targets": sl.convert_to_tensor(rng.integers(1, args.classes, (args.batch, labels.width)), dims=[batch, labels]),
    "input_spatial_dim": time,
    "targets_spatial_dim": labels,
    "blank_index": 0,
}


def align(_):
    return int(sl.ctc_align(**operands).path.raw_tensor.sum())


def differentiate(_):
    losses = sl.transducer_loss(**operands).raw_tensor if args.impl == "transducer" else -raw.log_softmax(-1)[..., 0]
    torch.autograd.grad(loss := losses.sum(), raw)
    return loss.item()


common.measure(align if args.impl == "align" else differentiate, args)
