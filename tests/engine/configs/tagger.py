"""A frame classifier with everything that makes resuming hard: dropout, batch norm, accumulation and a schedule."""

import numpy as np

import seqloom as sl

noisy = globals().get("noisy", True)
"""Without it, the weights depend only on which sequences share an update."""

time, features, hidden, classes = sl.Dim(None, name="time"), sl.Dim(5), sl.Dim(globals().get("width", 8)), sl.Dim(3)
extern_data = {
    "data": {"dims": [sl.batch_dim, time, features], "dtype": "float32"},
    "classes": {"dims": [sl.batch_dim, time], "sparse_dim": classes, "dtype": "int32"},
}


def draw(count, seed):
    rng = np.random.RandomState(seed)
    inputs = [rng.randn(length, 5).astype("float32") for length in rng.randint(2, 12, count)]
    return [{"data": x, "classes": x[:, :3].argmax(1).astype("int32")} for x in inputs]


train = {"class": "StaticDataset", "data": draw(globals().get("num_seqs", 25), 0), "seq_ordering": "random"}
dev = {"class": "StaticDataset", "data": draw(7, 1)}
device = "cpu"
max_seqs = 2
num_epochs = 3
model = "net"
optimizer = {"class": "adamw", "weight_decay": 0.1, "eps": 1e-4}
learning_rate = 0.02
learning_rate_control = "newbob"
newbob_relative_error_threshold = -0.5
gradient_clip_global_norm = 0.5
accum_grad_multiple_step = 3


def dynamic_learning_rate(global_train_step, epoch_continuous, learning_rate):
    return learning_rate * min(1, (global_train_step + 1) / 5) / (1 + noisy * epoch_continuous)


class Tagger(sl.Module):
    def __init__(self):
        super().__init__()
        self.hidden = sl.Linear(features, hidden)
        self.norm = sl.BatchNorm(hidden, use_mask=True) if noisy else sl.LayerNorm(hidden)
        self.out = sl.Linear(hidden, classes)
        self.temperature = sl.Parameter([], initial=1.0)

    def __call__(self, x):
        x = self.norm(sl.tanh(self.hidden(x)))
        return self.out(sl.dropout(x, 0.3 if noisy else 0.0)) * self.temperature


get_model = Tagger


def train_step(model, extern_data):
    logits = model(extern_data["data"])
    loss = sl.cross_entropy(estimated=logits, estimated_type="logits", target=extern_data["classes"], axis=classes)
    loss.mark_as_loss("ce", use_normalized_loss=True)
    (logits * logits).mark_as_loss("size", scale=1e-3)
