"""One contender of gpu.py: a workload at full size on a device, in bfloat16, at two shares of padding.

It answers on standard output, with a line of JSON once it has warmed up and one for each line of standard input.
"""

import argparse
import contextlib
import json
import sys
import time

import common
import conformer_ctc
import torch
import torch.nn.functional as F
import transformer_aed
import twins
from through_trainer import WORKLOADS, trainer_step

SHORTEST = (0.84, 0.26)
"""The shortest sequence as a share of the longest, for 10% and for 37% padding."""
SIZES = {
    "conformer_ctc": ({"LAYERS": 12, "HEADS": 8, "BATCH": 32}, {"dim": 512, "frames": 1000}),
    "transformer_aed": ({"LAYERS": 6, "HEADS": 8, "BATCH": 192, "VOCAB": 8000}, {"dim": 512, "tokens": 64}),
}
TINY = {"LAYERS": 1, "HEADS": 2, "BATCH": 8}, {"dim": 16, "frames": 128, "tokens": 32}
WARMUP_PASSES = 3  # A CUDA graph is recorded at the second visit of a shape, and replayed from the third.
CHECK_STEPS = (2, 3)


def upload(x, device):
    return x if device == "cpu" else x.pin_memory().to(device, non_blocking=True)


def on_device(device, train_step):
    """``common.train_step`` in bfloat16. Lengths, the vectors of a batch, stay on the host."""

    def make(params, loss_fn, batches):
        def loss(*batch):
            with torch.autocast(device, torch.bfloat16):
                return loss_fn(*(x if x.ndim == 1 else upload(x, device) for x in batch))

        return train_step(params, loss, batches)

    return make


class Conformer(conformer_ctc.Padded):
    """Its batch norm finds the real frames by index, because a boolean mask would wait for the GPU in each layer."""

    def subsample(self, audio, lens):
        real = torch.arange(int(self.lens.max())) < self.lens[:, None]
        self.rows = upload(real.flatten().nonzero()[:, 0], audio.device.type)
        return super().subsample(audio, lens)

    def depthwise(self, name, x):
        weight, bias = self.p[name + ".depthwise_conv.filter"], self.p[name + ".depthwise_conv.bias"]
        x = F.conv1d((x * self.mask[..., None]).mT, weight, bias, padding="same", groups=self.dim).mT
        frames = self.batch_norm(name, x.flatten(0, 1).index_select(0, self.rows))
        return frames.new_zeros(self.mask.numel(), self.dim).index_copy(0, self.rows, frames).view(x.shape)


def pytorch(args):
    def uploading(make):
        return lambda *values: upload(make(*values), args.device)

    twins.sequence_mask, twins.sinusoids = uploading(twins.sequence_mask), uploading(twins.sinusoids)
    net = Conformer(args) if args.workload == "conformer_ctc" else transformer_aed.Twin(args, packed=False)
    net.p = {name: p.detach().to(args.device).requires_grad_() for name, p in net.p.items()}
    net.running = {name: [x.to(args.device) for x in pair] for name, pair in getattr(net, "running", {}).items()}
    batches = WORKLOADS[args.workload][0].make_batches(args)
    return on_device(args.device, common.train_step)(net.p.values(), net, batches)


def returnn(args):
    common.frontend().set_default_device(args.device)
    if "seqloom" in sys.modules:
        sys.exit("This returnn is seqloom's.")
    common.train_step = on_device(args.device, common.train_step)
    return WORKLOADS[args.workload][0].build_rf(args)


def seqloom(args, compiled=False):
    import seqloom as sl
    from seqloom.training import Compilation

    options = {"device": args.device, "mixed_precision": "bfloat16", "overlap_transfers": compiled}
    settings = Compilation(backend=args.backend, cuda_graphs=True) if compiled else None
    step, trainer = trainer_step(args.workload, args, compile=settings, **options)

    def run(i):
        with sl.switches_ctx(packing=True) if compiled else contextlib.nullcontext():
            loss = step(i)
        if compiled and not trainer.compiled.compilations:
            sys.exit("The step was not compiled.")
        return loss

    return run


CONTENDERS = {
    "compiled": lambda args: seqloom(args, compiled=True),
    "eager": seqloom,
    "returnn": returnn,
    "pytorch": pytorch,
}


def main():
    args = argparse.Namespace(**json.loads(sys.argv[1]), dropout=0.0)
    answers, sys.stdout = sys.stdout, sys.stderr
    workload, (constants, sizes) = WORKLOADS[args.workload][0], TINY if args.tiny else SIZES[args.workload]
    vars(workload).update(constants)
    vars(args).update(sizes)
    kinds = [workload.make_batches(argparse.Namespace(**vars(args), shortest=share)) for share in SHORTEST]
    batches = [batch for pair in zip(*kinds, strict=True) for batch in pair]
    workload.make_batches = lambda _: batches
    wait = getattr(torch, args.device).synchronize

    began, step = time.perf_counter(), CONTENDERS[args.contender](args)
    losses = [step(i) for i in range(WARMUP_PASSES * len(batches))]
    wait()
    ready = {
        "checks": [losses[i] for i in CHECK_STEPS],
        "paddings": [
            1 - sum(int(b[1].sum()) for b in kind) / sum(b[0].shape[:2].numel() for b in kind) for kind in kinds
        ],
        "warmup": time.perf_counter() - began,
        "device": "CPU" if args.device == "cpu" else torch.cuda.get_device_name(),
        "torch": torch.__version__,
    }
    print(json.dumps(ready), file=answers, flush=True)
    for _ in sys.stdin:
        seconds = []
        for first, kind in enumerate(kinds):
            began = time.perf_counter()
            for i in range(first, len(batches), len(kinds)):
                step(i)
            wait()
            seconds.append((time.perf_counter() - began) / len(kind))
        print(json.dumps(seconds), file=answers, flush=True)


if __name__ == "__main__":
    main()
