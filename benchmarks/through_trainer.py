"""The models of transformer_aed and conformer_ctc as a config has them, and a step through seqloom's trainer.

The models are ``returnn.frontend`` code, so RETURNN runs them too. Their sizes are the workloads' constants.
"""

from collections.abc import Callable
from typing import NamedTuple

import common
import conformer_ctc
import numpy as np
import transformer_aed


class Task(NamedTuple):
    model: object
    inputs: dict
    """By key: the keywords of its tensor, and the places of its values and of its lengths in a workload's batch."""
    train_step: Callable


def transformer(rf, args):
    from returnn.frontend.decoder.transformer import TransformerDecoder
    from returnn.frontend.encoder.transformer import TransformerEncoder
    from returnn.tensor import Dim, batch_dim

    sizes = transformer_aed
    dim, vocab, source, target = Dim(args.dim), Dim(sizes.VOCAB), Dim(None, name="source"), Dim(None, name="target")
    options = {
        "num_layers": sizes.LAYERS,
        "num_heads": sizes.HEADS,
        "dropout": args.dropout,
        "att_dropout": args.dropout,
    }
    model = rf.Module()
    model.encoder = TransformerEncoder(vocab, dim, **options)
    model.decoder = TransformerDecoder(dim, vocab, dim, share_embedding=False, **options)

    def train_step(data):
        encoded = model.decoder.transform_encoder(model.encoder(data["source"], spatial_dim=source), axis=source)
        state = model.decoder.default_initial_state(batch_dims=[batch_dim])
        logits, _ = model.decoder(data["history"], spatial_dim=target, state=state, encoder=encoded)
        loss = rf.cross_entropy(estimated=logits, estimated_type="logits", target=data["target"], axis=vocab)
        loss.mark_as_loss("loss", use_normalized_loss=True)

    def tokens(time):
        return {"dims": [batch_dim, time], "sparse_dim": vocab, "dtype": "int32"}

    inputs = {"source": (tokens(source), 0, 1), "history": (tokens(target), 2, 4), "target": (tokens(target), 3, 4)}
    return Task(model, inputs, train_step)


def conformer(rf, args):
    from returnn.frontend.encoder.conformer import ConformerConvSubsample, ConformerEncoder
    from returnn.tensor import Dim, batch_dim

    sizes = conformer_ctc
    feature, dim, vocab = Dim(sizes.FEATURES), Dim(args.dim), Dim(sizes.VOCAB)
    time, label_time = Dim(None, name="time"), Dim(None, name="labels")
    front = ConformerConvSubsample(
        feature, out_dims=[sizes.CHANNELS] * 2, filter_sizes=[(3, 3)] * 2, strides=[(2, 2)] * 2
    )
    model = rf.Module()
    model.encoder = ConformerEncoder(
        feature,
        dim,
        input_layer=front,
        num_layers=sizes.LAYERS,
        num_heads=sizes.HEADS,
        conv_kernel_size=sizes.KERNEL,
        **dict.fromkeys(("input_dropout", "dropout", "att_dropout"), args.dropout),
    )
    model.output = rf.Linear(dim, vocab)

    def train_step(data):
        encoded, frames = model.encoder(data["audio"], in_spatial_dim=time)
        loss = rf.ctc_loss(
            logits=model.output(encoded),
            targets=data["labels"],
            input_spatial_dim=frames,
            targets_spatial_dim=label_time,
            blank_index=sizes.VOCAB - 1,
            use_native_op=False,
        )
        loss.mark_as_loss("loss", use_normalized_loss=True, custom_inv_norm_factor=label_time.get_size_tensor())

    inputs = {
        "audio": ({"dims": [batch_dim, time, feature], "dtype": "float32"}, 0, 1),
        "labels": ({"dims": [batch_dim, label_time], "sparse_dim": vocab, "dtype": "int32"}, 2, 3),
    }
    return Task(model, inputs, train_step)


WORKLOADS = {"transformer_aed": (transformer_aed, transformer), "conformer_ctc": (conformer_ctc, conformer)}


def trainer_step(name, args, **trainer_options):
    """Returns step(i), which trains on the workload's batch i and gives the loss, and the trainer."""
    import seqloom as sl
    from seqloom.training import Feed, OptimizerSpec, ProcessGroup, Step, StepInfo, TrainerOptions, UpdateRule

    workload, make_task = WORKLOADS[name]
    task = make_task(common.frontend(), args)
    common.seed_model(task.model)
    backend = sl.get_backend()
    trainer = backend.trainer_class()(backend, TrainerOptions(**trainer_options), ProcessGroup())
    trainer.build(lambda: task.model, seed=0)
    trainer.start_training(UpdateRule(optimizer=OptimizerSpec.parse({"class": "adamw"}, base_rate=1e-3)))
    trainer.start_pass(training=True)
    templates = sl.TensorDict({key: sl.Tensor(key, **keywords) for key, (keywords, _, _) in task.inputs.items()})
    templates.update({"seq_tag": {"dims": [sl.batch_dim], "dtype": "string"}}, auto_convert=True)
    function = Step(task.train_step, templates)
    feeds = [
        Feed(
            {"seq_tag": np.arange(workload.BATCH).astype(str)}
            | {key: batch[values].numpy() for key, (_, values, _) in task.inputs.items()},
            {key: batch[lengths].numpy() for key, (_, _, lengths) in task.inputs.items()},
        )
        for batch in workload.make_batches(args)
    ]

    def step(i):
        info = StepInfo(epoch=1, step=i, seed=i, train_flag=True)
        scores = trainer.train_step(function, feeds[i % len(feeds)], info, counts=None, update_follows=True)
        trainer.update(seed=i)
        return next(total / count for key, _, total, count in scores if key == "loss")

    return step, trainer
