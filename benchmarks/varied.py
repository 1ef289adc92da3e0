"""A workload with another batch size or number of threads, for which it has no options itself.

python varied.py --workload lstm --threads 2 --batch-factor 10 --impl raw
"""

import argparse
import importlib

import common
import torch

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--workload", required=True)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--batch-factor", type=int, default=1)
    own, others = parser.parse_known_args()
    workload = importlib.import_module(own.workload)
    workload.BATCH *= own.batch_factor
    torch.set_num_threads(own.threads)
    options = common.options(workload.__doc__, workload.IMPLS, others, **workload.DEFAULTS)
    common.measure(workload.IMPLS[options.impl](options), options, warmup=1)
