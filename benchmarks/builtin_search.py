"""The workload of beam_search.py, with the built-in search as one more contender.

builtin    sl.search.beam_search over the same TransformerDecoder, giving all hypotheses of the beam
others     see beam_search.py
"""

import beam_search as workload
import common
import torch


def build_builtin(args):
    import seqloom as sl

    rf = common.frontend()
    dim, vocab = sl.Dim(args.dim, name="model"), sl.Dim(workload.VOCAB, name="vocab")
    model = rf.Module()
    model.decoder = sl.models.TransformerDecoder(
        dim, vocab, dim, num_layers=workload.LAYERS, num_heads=workload.HEADS, share_embedding=False
    )
    common.seed_model(model)
    inputs = workload.make_inputs(args)

    @torch.no_grad()
    def search(i):
        rf.init_forward_step_run_ctx()
        encoded, lens = inputs[i % len(inputs)]
        batch = sl.Dim(workload.BATCH, name="batch")
        time = common.time_dim(rf, "time", lens, batch)
        encoded = sl.convert_to_tensor(encoded, dims=[batch, time, dim])
        scorer = sl.search.DecoderScorer(model.decoder, encoded, spatial_dim=time, start_label=0, end_label=None)
        found = sl.search.beam_search(
            scorer, batch_dims=[batch], beam_size=workload.BEAM, n_best=workload.BEAM, max_length=args.length
        )
        return found.scores.raw_tensor.mean().item()

    return search


IMPLS = {**workload.IMPLS, "builtin": build_builtin}

if __name__ == "__main__":
    torch.set_num_threads(1)
    options = common.options(__doc__, IMPLS, **workload.DEFAULTS)
    common.measure(IMPLS[options.impl](options), options, warmup=1)
