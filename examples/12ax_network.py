#!rnn.py
"""The 12AX task, with one LSTM layer that is given as a network dict. RETURNN runs this file too.

python -m returnn examples/12ax_network.py

Add ``++backend torch`` to move it there.
"""

use_tensorflow = True
num_inputs = 9
num_outputs = 2

network = {
    "lstm": {"class": "rec", "unit": "lstm", "n_out": 32, "from": "data"},
    "output": {"class": "softmax", "loss": "ce", "from": "lstm"},
}

train = {"class": "Task12AXDataset", "num_seqs": 1000}
dev = {"class": "Task12AXDataset", "num_seqs": 100, "fixed_random_seed": 1000}
batch_size = 5000
max_seqs = 10

optimizer = {"class": "adam"}
learning_rate = 0.01
num_epochs = 5

model = "out/12ax_network/epoch"
learning_rate_file = "out/12ax_network/learning_rates"
