"""Runs ``cases.py`` on RETURNN's TensorFlow engine, and stores inputs, variables and results in ``recorded.npz``.

    python record.py [PATTERN]

It needs RETURNN itself, TensorFlow and a C++ compiler. With a pattern, only the cases that match or have no result are
run. A case that RETURNN refuses is stored as None. The file is from RETURNN 1.20261022 and TensorFlow 2.22 on the CPU.
"""

import copy
import gc
import io
import re
import sys
import tempfile
import zlib
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import cases
import h5py
import numpy as np
import tensorflow as tf
from cases import EXTERN_DATA, LENGTHS
from returnn.tf.network import TFNetwork
from storage import load, save

from returnn.config import Config, global_config_ctx
from returnn.tensor import Dim
from returnn.util.basic import BehaviorVersion


def make_inputs():
    random, inputs = np.random.default_rng(1), {}
    for key, spec in EXTERN_DATA.items():
        shape = spec.get("shape", (None,) if spec.get("sparse") else (None, spec.get("dim")))
        shape = (len(cases.TAGS), *(size or max(LENGTHS[key]) for size in shape))
        if spec.get("sparse"):
            values = random.integers(spec["dim"], size=shape, dtype="int32")
        else:
            values = random.dirichlet([1] * shape[-1], shape[:-1]) if key == "soft" else random.normal(size=shape)
            values = values.astype("float32")
        for row, length in enumerate(LENGTHS.get(key, ())):
            values[row, length:] = 0
        inputs[key] = values
    return inputs


def random_variable(key, shape):
    values = np.random.default_rng(zlib.crc32(key.encode())).integers(-8, 9, shape) / 8
    return np.asarray(np.abs(values) + 0.5 if key.endswith("variance") else values, "float32")


def describe(output):
    """The fetches for a layer's output, with the batch axis first."""
    facts = {"batch_axis": output.batch_dim_axis}
    output = output.copy_as_batch_major() if output.have_batch_axis() else output
    lengths = {
        str(axis): dim.dyn_size_ext.placeholder
        for axis, dim in enumerate(output.dims)
        if dim.dimension is None and not dim.is_batch_dim() and dim.dyn_size_ext.dims
    }
    facts |= {"feature_axis": output.feature_dim_axis, "labels": output.dim if output.sparse else None}
    return {"output": output.placeholder, "lengths": lengths}, facts


def make_dim(size, name):
    return Dim(size, name=name, kind=Dim.Types.Spatial if size is None else Dim.Types.Feature)


@contextmanager
def built(network, version, train):
    """The network, a session, and the feed of the inputs."""
    BehaviorVersion._reset()
    BehaviorVersion.set(version)
    config = Config({"extern_data": copy.deepcopy(EXTERN_DATA)})
    with global_config_ctx(config), tf.Graph().as_default(), tf.compat.v1.Session() as session:
        flag = tf.compat.v1.placeholder(tf.bool, ())
        net = TFNetwork(config=config, train_flag=flag, eval_flag=True)
        net.construct_from_dict(cases.with_dims(network, make_dim))
        net.maybe_construct_objective()
        feed = {flag: train, net.extern_data.get_batch_info().dim: len(cases.TAGS), net.get_seq_tags(): cases.TAGS}
        for key, values in make_inputs().items():
            feed[net.extern_data.data[key].placeholder] = values
            if key in LENGTHS:
                feed[net.extern_data.data[key].get_sequence_lengths()] = LENGTHS[key]
        yield net, session, feed


def results_of(network, version, train):
    with built(network, version, train) as (net, session, feed):
        fetches, facts = describe(net.get_layer("output").output)
        losses = net.losses_dict
        values = {name: (loss.get_loss_value(), loss.get_error_value()) for name, loss in losses.items()}
        fetches["losses"] = {name: loss for name, (loss, _) in values.items() if loss is not None}
        fetches["errors"] = {name: error for name, (_, error) in values.items() if error is not None}
        fetches["norm_factors"] = {name: tf.convert_to_tensor(loss.get_norm_factor()) for name, loss in losses.items()}
        fetches["objective"] = tf.convert_to_tensor(net.get_objective())
        variables = {variable.op.name: variable for variable in net.get_params_list()}
        facts["variables"] = {key: random_variable(key, v.shape.as_list()) for key, v in variables.items()}
        facts["trained"] = sorted(variable.op.name for variable in net.get_trainable_params())
        for key, variable in variables.items():
            variable.load(facts["variables"][key], session)
        results, _ = session.run([fetches, net.get_post_control_dependencies()], feed)
        after = session.run(variables)
        net.set_run_finished()
        net.call_graph_reset_callbacks()
    if Path("dump.hdf").exists():
        with h5py.File("dump.hdf") as file:
            facts["file"] = {"inputs": file["inputs"][...], "seqLengths": file["seqLengths"][...]}
    changed = {key: value for key, value in after.items() if not np.array_equal(value, facts["variables"][key])}
    return results | facts | {"changed": changed}


def initial_statistics(network):
    with built(cases.WIDE | network, 0, False) as (net, session, _):
        net.initialize_params(session)
        values = session.run({v.op.name: v for v in net.get_params_list() if v.op.name.startswith("output/")})
    return {key: np.array([x.mean(), x.std(), x.min(), x.max()]) for key, x in values.items()}


def varying_axes(options):
    with built(cases.ONES | cases.one("dropout", "ones", dropout=0.5, **options), 0, True) as (net, session, feed):
        net.initialize_params(session)
        masks = np.array([session.run(net.get_layer("output").output.placeholder, feed) for _ in range(8)])
    return [bool(np.ptp(masks, axis=axis).any()) for axis in range(1, masks.ndim)]


def main(pattern=None):
    tf.compat.v1.disable_eager_execution()
    jobs = {f"initial-{name}": partial(initial_statistics, network) for name, network in cases.INITIAL_CASES.items()}
    jobs |= {f"mask-{name}": partial(varying_axes, options) for name, options in cases.DROPOUT_CASES.items()}
    for name, network in cases.CASES.items():
        for version in cases.VERSIONS:
            for mode in cases.modes(name):
                jobs[f"{name}-{version}-{mode}"] = partial(results_of, network, version, mode == "train")
    old, runs = load()["runs"] if pattern else {}, {}
    for key, job in jobs.items():
        if old.get(key) is not None and not re.search(pattern, key):
            runs[key] = old[key]
            continue
        gc.freeze()  # RETURNN's dims keep every graph alive, and scanning them would take most of the time.
        try:
            quiet = io.StringIO()
            with tempfile.TemporaryDirectory() as folder, chdir(folder), redirect_stdout(quiet), redirect_stderr(quiet):
                runs[key] = job()
        except Exception as error:
            runs[key] = None
            print(key, "is refused:", type(error).__name__, str(error).partition("\n")[0][:200], flush=True)
    save({"inputs": make_inputs(), "runs": runs})


if __name__ == "__main__":
    main(*sys.argv[1:])
