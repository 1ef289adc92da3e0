"""A search in a config's forward step."""

import numpy as np

import seqloom as sl
from tests.core.search.support import ctc_sums, log_softmax
from tests.engine.toy import Toy


def test_n_best_lists_reach_the_callback_with_no_warning(tmp_path, backend, device, capsys):
    def forward_step(extern_data):
        logits, classes = extern_data["x"].copy(), toy.features
        logits.feature_dim = classes
        options = {"spatial_dim": toy.time, "blank_index": 0}
        by_frame = sl.search.ctc_search(logits, beam_size=200, n_best=4, **options)
        by_frame.labels.mark_as_default_output()
        by_frame.scores.mark_as_output("scores")
        scorer = sl.search.CtcScorer(logits, end_label=0, **options)
        found = sl.search.beam_search(scorer, batch_dims=[sl.batch_dim], beam_size=200, max_length=7)
        found.labels.mark_as_output("best")

    toy = Toy(tmp_path, backend, device)
    outputs = toy.forward(get_model=sl.Module, forward_step=forward_step).outputs
    assert "eagerly" not in capsys.readouterr().out
    for index, seq in enumerate(toy.seqs):
        expected = sorted(ctc_sums(log_softmax(seq["x"]), 0).items(), key=lambda item: -item[1])[:4]
        own = outputs[f"seq-{index}"]
        hypotheses = zip(own["output"].raw_tensor, own["output"].dims[1].dyn_size, strict=True)
        assert [tuple(labels[:length]) for labels, length in hypotheses] == [labels for labels, _ in expected]
        np.testing.assert_allclose(own["scores"].raw_tensor, [score for _, score in expected], atol=1e-5)
        assert tuple(own["best"].raw_tensor) == expected[0][0]
