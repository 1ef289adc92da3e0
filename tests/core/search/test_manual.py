"""The examples of the manual's page about search."""

import numpy as np

import seqloom as sl
from tests.core.nn.support import values
from tests.manual import run_examples


def test_the_lstm_scorer_scores_a_sample_as_the_whole_sequence_does(backend):
    page = run_examples("docs/search.md")
    lm, drawn, vocab = page["lm"], page["drawn"], page["vocab"]
    lengths = values(drawn.spatial_dim.get_size_tensor())
    for prompt, labels, length, score in zip(
        [[2, 3, 4, 2], [4, 4]], values(drawn.labels), lengths, values(drawn.scores), strict=True
    ):
        scored = [*labels[:length], page["EOS"]][:9]
        fed = np.array([page["BOS"], *prompt, *scored[:-1]], "int32")
        time = sl.Dim(len(fed), name="time")
        embedded = lm.embed(sl.convert_to_tensor(fed, dims=[time], sparse_dim=vocab))
        hidden, _ = lm.lstm(embedded, state=lm.lstm.default_initial_state(batch_dims=[]), spatial_dim=time)
        log_probs = values(sl.log_softmax(lm.out(hidden), axis=vocab), time, vocab)[len(prompt) :]
        np.testing.assert_allclose(score, log_probs[range(len(scored)), scored].sum(), atol=1e-4)
