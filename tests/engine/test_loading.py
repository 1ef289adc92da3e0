"""Which files a run starts from, and which it keeps."""

import numpy as np
import pytest

import seqloom as sl
from seqloom.errors import CheckpointError, ConfigError
from seqloom.training import Checkpoint, Progress, write_safetensors
from seqloom_engine import Engine
from seqloom_engine.config.options import Options
from seqloom_engine.config.options.checkpoints import CleanupKeys
from seqloom_engine.rates.history import History
from seqloom_engine.storage.cleanup import expendable_files
from seqloom_engine.storage.formats import read_weights
from seqloom_engine.storage.model_files import ModelFiles
from tests.engine.toy import B0, W0, Line, assert_close, flat

ONES = np.ones(3, "float32")


def write(path, step=None, **arrays):
    arrays = {name: np.asarray(array, "float32") for name, array in arrays.items()}
    write_safetensors(path, Checkpoint(arrays, Progress(step=step)))
    return str(path)


def loaded(toy, **options):
    return Engine(toy.config(**options)).trainer.get_weights()


def test_inference_takes_the_named_epoch_or_the_latest(toy):
    toy.train(num_epochs=3)
    assert_close(flat(loaded(toy, num_epochs=5)), toy.by_hand(3)[0])
    assert_close(flat(loaded(toy, load_epoch=1)), toy.by_hand(1)[0])
    assert_close(flat(loaded(toy, load=str(toy.folder / "net.002"))), toy.by_hand(2)[0])
    with pytest.raises(CheckpointError, match=r"net\.007.* does not exist.*\[1, 2, 3\]"):
        loaded(toy, load_epoch=7)


def test_any_spelling_of_the_prefix_finds_its_files(tmp_path):
    (tmp_path / "a[1]").mkdir()
    for name in ("n+.001.pt", "n+.1002.opt.pt", "n+.003.pt.old1", "nn.004.pt", "n+.005.safetensors"):
        (tmp_path / "a[1]" / name).touch()
    assert ModelFiles(f"{tmp_path}//a[1]/./n+", ".pt").epochs() == [1, 1002]


def test_get_model_learns_the_checkpoints_epoch_and_step(toy):
    def get_model(epoch, step, device):
        seen.append((epoch, step, device.partition(":")[0]))
        return Line(toy.features)

    seen = []
    toy.train(get_model=get_model)
    toy.train(get_model=get_model, num_epochs=3)
    assert [call[:2] for call in seen] == [(1, 0), (2, 7)]


def test_an_import_starts_epoch_1_and_continues_the_step(toy):
    options = {"import_model_train_epoch1": write(toy.folder / "start.safetensors", 100, weight=ONES, bias=1)}
    assert toy.train(num_epochs=1, **options).step == 104
    assert toy.train(**options).step == 108
    assert_close(toy.saved(2), toy.by_hand(start=[1, 1, 1, 1])[0])


def test_start_epoch_trains_again_and_overwrites_nothing(toy):
    toy.train()
    first = toy.path(2).read_bytes()
    toy.train(start_epoch=2)
    assert_close(toy.saved(2), toy.by_hand()[0])
    toy.train(start_epoch=1, load_epoch=2)
    assert_close(toy.saved(2), toy.by_hand(start=toy.by_hand()[0])[0])
    assert toy.path(2).with_name(toy.path(2).name + ".old1").read_bytes() == first


def test_load_in_training_needs_the_optimizer_of_its_epoch(toy):
    with pytest.raises(CheckpointError, match=r"net\.005\.opt.*import_model_train_epoch1"):
        toy.train(load=write(toy.folder / "other.005.safetensors", weight=ONES, bias=1))


def test_a_checkpoint_that_does_not_fit_is_named(toy, capsys):
    with pytest.raises(CheckpointError, match=r"has bias, which .*a\.safetensors lacks"):
        loaded(toy, load=write(toy.folder / "a.safetensors", weight=ONES))
    with pytest.raises(CheckpointError, match=r"weight has shape \(2,\) in .*, but \(3,\)"):
        loaded(toy, load=write(toy.folder / "b.safetensors", weight=ONES[:2], bias=1))
    loaded(toy, load=write(toy.folder / "c.safetensors", weight=ONES, bias=1, spare=1))
    assert "no place for spare" in capsys.readouterr().out


def test_optional_and_shared_parameters_need_no_key_of_their_own(toy):
    def get_model():
        model = Line(toy.features)
        model.tied, model.extra = model.weight, sl.Parameter([], initial=7.0, non_critical_for_restore=True)
        return model

    weights = loaded(toy, get_model=get_model, load=write(toy.folder / "a.safetensors", tied=ONES, bias=1))
    assert_close([*weights["weight"], weights["extra"]], [1, 1, 1, 7])


class TestPreload:
    @pytest.fixture(autouse=True)
    def two_lines(self, toy):
        def get_model():
            model = Line(toy.features)
            model.lm = Line(toy.features)
            return model

        def train_step(model, extern_data):
            (model(extern_data["x"]) + model.lm(extern_data["x"])).mark_as_loss("y")

        self.file = write(toy.folder / "lm.safetensors", weight=ONES, bias=2)
        self.options = {"get_model": get_model, "train_step": train_step}
        self.load = lambda **entries: loaded(toy, preload_from_files=entries, **self.options)

    def test_prefix_and_order(self, toy):
        first = write(toy.folder / "first.safetensors", bias=3)
        weights = self.load(b={"filename": self.file, "prefix": "lm."}, a={"filename": first, "prefix": "lm."})
        assert_close([*weights["lm.weight"], weights["lm.bias"], weights["bias"]], [1, 1, 1, 3, B0])

    def test_ignoring_and_mapping(self):
        entry = {"filename": self.file, "ignore_params": ["weight"], "var_name_mapping": {"lm.weight": "weight"}}
        with pytest.raises(CheckpointError, match=r"lacks weight, lm\.bias.*ignore_missing"):
            self.load(a=entry)
        weights = self.load(a=entry | {"ignore_missing": True})
        assert_close([*weights["weight"], *weights["lm.weight"], weights["bias"]], [*W0, 1, 1, 1, 2])

    def test_a_function_makes_up_what_is_missing(self):
        def make_up(name, preload_model_state):
            return preload_model_state[name.removeprefix("lm.")] * 5

        assert_close(self.load(a={"filename": self.file, "custom_missing_load_func": make_up})["lm.bias"], 10)

    def test_an_entry_without_a_file_lets_weights_stay(self, toy):
        weights = loaded(
            toy, load=self.file, preload_from_files={"a": {"filename": None, "pattern": "lm.*"}}, **self.options
        )
        assert_close([weights["bias"], weights["lm.bias"]], [2, B0])

    def test_faulty_entries(self):
        with pytest.raises(CheckpointError, match="loads nothing"):
            self.load(a={"filename": self.file, "prefix": "wrong."})
        with pytest.raises(ConfigError, match="Did you mean 'prefix'"):
            self.load(a={"filename": self.file, "prefx": "lm."})

    @pytest.mark.parametrize(("when", "start", "trains"), [(False, B0, True), (True, 2, True), ("always", 2, False)])
    def test_in_training(self, toy, when, start, trains):
        entries = {"a": {"filename": self.file, "prefix": "lm.", "init_for_train": when}}
        options = {"preload_from_files": entries, "optimizer": {"class": "sgd"}, **self.options}
        toy.train(num_epochs=1, **options)
        bias = toy.train(**options).trainer.get_weights()["lm.bias"]
        assert_close(bias, start - trains * 2 * 23 * toy.rate)  # Each of the 23 frames gives the gradient 1.
        assert ("lm.bias" in read_weights(toy.path(2)).arrays) == trains


def test_hooks_run_after_loading(toy):
    path = write(toy.folder / "a.safetensors", weight=ONES, bias=2)
    assert_close(loaded(toy, load=path, load_model_post_hooks=[lambda model: model.bias.assign_add(1.0)])["bias"], 3)


def test_files_that_are_kept(toy):
    toy.train(num_epochs=7, save_interval=2)
    files = ModelFiles(str(toy.folder / "net"), toy.suffix)
    assert [len(files.existing(epoch)) for epoch in range(1, 8)] == [0, 1, 0, 1, 0, 2, 2]
    toy.train(num_epochs=8, cleanup_old_models={"keep_last_n": 1, "keep_best_n": 0, "keep": [4]})
    assert files.epochs() == [4, 8]
    toy.train(num_epochs=11, apply_cleanup_old_models_to_optim_states=True)
    assert all(len(files.existing(epoch)) == 2 for epoch in range(8, 12))


@pytest.mark.parametrize(
    ("latest", "milestones"),
    [
        (10, {4, 5, 8}),
        (50, {5, 10, 20, 40}),
        (100, {10, 20, 40, 80}),
        (239, {20, 40, 80, 160}),
        (500, {20, 40, 80, 160, 320}),
    ],
)
def test_cleanup_keeps_the_last_the_best_and_milestones(tmp_path, latest, milestones):
    files, history = ModelFiles(str(tmp_path / "net"), ".pt"), History(Options())
    for epoch in range(1, latest + 1):
        files.weights(epoch).touch()
        history.entry(epoch).scores = {"dev": abs(epoch - 2.1), "train": float(epoch != 7), "constant": 1.0}
    removed = expendable_files(CleanupKeys(keep_best_n=2), files, history)
    kept = {epoch for epoch in range(1, latest + 1) if files.weights(epoch) not in removed}
    assert kept == {latest - 1, latest, 2, 3, 7, 1, *milestones}


def test_cleanup_keeps_epochs_whose_scores_are_lost(toy):
    options = {"learning_rate_file": None, "cleanup_old_models": {"keep_last_n": 1, "keep_best_n": 1, "keep": []}}
    toy.train(num_epochs=2, **options)
    toy.train(num_epochs=6, **options)
    assert toy.path(2).exists() and not toy.path(3).exists()
