"""The 12AX task (see 12ax.py) with a plain ``torch.nn`` model and raw losses.

seqloom train examples/12ax_torch.py
seqloom forward examples/12ax_torch.py
"""

import torch

import seqloom as sl
from seqloom_engine import ForwardCallback

backend = "torch"
extern_data = {"data": {"dim": 9}, "classes": {"dim": 2, "sparse": True}}

train = {"class": "Task12AXDataset", "num_seqs": 500}
dev = {"class": "Task12AXDataset", "num_seqs": 50, "fixed_random_seed": 1000}
forward_data = {**dev, "num_seqs": 3}
max_seqs = 10

model = "out/12ax_torch/epoch"
num_epochs = 3
optimizer = {"class": "adam"}
learning_rate = 0.02


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = torch.nn.LSTM(9, 32, batch_first=True)
        self.out = torch.nn.Linear(32, 2)

    def forward(self, x):
        return self.out(self.lstm(x)[0])


get_model = Tagger


def train_step(model, extern_data):
    data, classes = extern_data["data"], extern_data["classes"].raw_tensor.long()
    logits = model(data.raw_tensor)
    # Every element of a raw loss counts, so the padding has to go first.
    lengths = data.dims[1].dyn_size_ext.raw_tensor.to(logits.device)
    is_real = torch.arange(logits.shape[1], device=logits.device) < lengths[:, None]
    logits, classes = logits[is_real], classes[is_real]

    ctx = sl.get_run_ctx()
    ctx.mark_as_loss(
        torch.nn.functional.cross_entropy(logits, classes, reduction="none"), "ce", use_normalized_loss=True
    )
    ctx.mark_as_loss(logits.argmax(-1) != classes, "error", as_error=True)


def forward_step(model, extern_data):
    data, ctx = extern_data["data"], sl.get_run_ctx()
    # The dims of a raw output tell the engine where each sequence ends.
    ctx.mark_as_output(data.raw_tensor.argmax(-1), "symbols", dims=data.dims[:2])
    ctx.mark_as_output(model(data.raw_tensor).argmax(-1), "marks", dims=data.dims[:2])


class PrintMarks(ForwardCallback):
    def process_seq(self, *, seq_tag, outputs):
        print("".join("123ABCXYZ"[symbol] for symbol in outputs["symbols"].raw_tensor))
        print("".join(" ^"[mark] for mark in outputs["marks"].raw_tensor))


forward_callback = PrintMarks
