"""The 12AX task: mark each X that follows an A while the latest digit is 1, and each Y after a B while it is 2.

seqloom train examples/12ax.py
seqloom forward examples/12ax.py

To run it on TensorFlow, add ``++backend tensorflow ++model out/12ax-tf/epoch`` to both.
"""

import seqloom as sl
from seqloom_engine import ForwardCallback

time_dim = sl.Dim(None, name="time")
symbol_dim = sl.Dim(9, name="symbol")
class_dim = sl.Dim(2, name="class")
extern_data = {
    "data": {"dims": [sl.batch_dim, time_dim, symbol_dim], "dtype": "float32"},
    "classes": {"dims": [sl.batch_dim, time_dim], "sparse_dim": class_dim, "dtype": "int32"},
}

train = {"class": "Task12AXDataset", "num_seqs": 500}
dev = {"class": "Task12AXDataset", "num_seqs": 50, "fixed_random_seed": 1000}
forward_data = {**dev, "num_seqs": 3}
max_seqs = 10

model = "out/12ax/epoch"
num_epochs = 3
optimizer = {"class": "adam"}
learning_rates = [0.01, 0.01, 0.003]


class Tagger(sl.Module):
    """Two convolutions, which together see the 12 symbols before each one."""

    def __init__(self):
        super().__init__()
        hidden_dim = sl.Dim(32, name="hidden")
        self.first = sl.Conv1d(symbol_dim, hidden_dim, 9, padding="same")
        self.second = sl.Conv1d(hidden_dim, hidden_dim, 17, padding="same")
        self.out = sl.Linear(hidden_dim, class_dim)

    def __call__(self, x):
        for conv in (self.first, self.second):
            x, _ = conv(x, in_spatial_dim=time_dim)
            x = sl.relu(x)
        return self.out(x)


get_model = Tagger


def train_step(model, extern_data):
    logits, classes = model(extern_data["data"]), extern_data["classes"]
    loss = sl.cross_entropy(estimated=logits, estimated_type="logits", target=classes, axis=class_dim)
    loss.mark_as_loss("ce", use_normalized_loss=True)
    (sl.reduce_argmax(logits, axis=class_dim) != classes).mark_as_loss("error", as_error=True)


def forward_step(model, extern_data):
    symbols, shape = extern_data["data"], [sl.batch_dim, time_dim]
    sl.reduce_argmax(symbols, axis=symbol_dim).mark_as_output("symbols", shape=shape)
    sl.reduce_argmax(model(symbols), axis=class_dim).mark_as_output("marks", shape=shape)


class PrintMarks(ForwardCallback):
    def process_seq(self, *, seq_tag, outputs):
        print("".join("123ABCXYZ"[symbol] for symbol in outputs["symbols"].raw_tensor))
        print("".join(" ^"[mark] for mark in outputs["marks"].raw_tensor))


forward_callback = PrintMarks
