"""The import paths of ``returnn.frontend`` and ``returnn.tensor``."""

import importlib
import pkgutil

import pytest

import returnn.frontend as rf
import returnn.tensor
import seqloom as sl
from returnn.config import Config, global_config_ctx
from seqloom import models


def test_the_names_are_seqlooms_own():
    for name in sl.__all__:
        own, value = getattr(sl, name), getattr(rf, name)
        if isinstance(own, type(sl)):
            assert set(getattr(own, "__all__", ())) <= set(dir(value))
        else:
            assert value is own or name == "build_dict"


@pytest.mark.parametrize("package", [rf, returnn.tensor])
def test_every_submodule_imports_and_hides_no_function(package):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        assert importlib.import_module(module.name).__doc__
        assert not callable(getattr(sl, module.name.removeprefix("returnn.frontend."), None))


def test_submodules_are_attributes():
    assert rf.attention.RelPosSelfAttention is sl.RelPosSelfAttention
    assert rf.array_.constant is sl.convert_to_tensor
    assert rf.audio.mel.mel_filterbank is sl.audio.mel_filterbank and rf.audio.specaugment is sl.audio.specaugment
    assert rf.encoder.conformer_v2.ConformerFrontend is models.ConformerFrontend


@pytest.mark.parametrize(
    ("target", "name"),
    [
        (sl.swish, "rf.silu"),
        (sl.RelPosSelfAttention, "rf.RelPosSelfAttention"),
        (sl.init.Glorot, "returnn.frontend.init.Glorot"),
        (sl.audio.specaugment, "returnn.frontend.audio.specaugment.specaugment"),
        (models.FeedForward, "returnn.frontend.decoder.transformer.FeedForward"),
        (models.ConformerConvSubsample, "returnn.frontend.encoder.conformer.ConformerConvSubsample"),
        (models.EBranchformerLayer, "returnn.frontend.encoder.e_branchformer.EBranchformerLayer"),
        (Config, "returnn.config.Config"),
    ],
)
def test_build_dict_gives_the_names_that_returnn_stores(target, name):
    assert rf.build_dict(target, x=1) == {"class": name, "x": 1}
    assert pkgutil.resolve_name(name.replace("rf.", "seqloom.")) is target


def test_a_stored_dict_is_built():
    stored = {"class": "returnn.frontend.decoder.transformer.FeedForward", "activation": {"class": "rf.relu_square"}}
    assert rf.build_from_dict(stored, rf.Dim(2)).activation is sl.relu_square


def test_states_survive_dm_tree():
    tree = pytest.importorskip("tree")
    state = rf.State(lstm=rf.LstmState(h=1, c=2), att=rf.CausalSelfAttentionState(k_accum=3, v_accum=4, accum_axis=5))
    negated = tree.map_structure(lambda x: -x, state)
    assert (type(negated.lstm), negated.lstm.c, negated.att.k_accum) == (rf.LstmState, -2, -3)


def test_a_missing_name_says_what_to_use():
    assert not hasattr(rf, "checkpoint")
    with pytest.raises(AttributeError, match=r"Use rf\.get_run_ctx\(\)\.step"):
        rf.get_run_ctx_step()
    with pytest.raises(AttributeError, match="Did you mean 'Linear'"):
        rf.Linaer()
    with pytest.raises(ImportError, match=r"Use rf\.weight_noise"):
        from returnn.frontend import WeightNoise  # noqa: F401
    with pytest.raises(ImportError, match="from a fork"):
        from returnn.torch.context import get_run_ctx  # noqa: F401
    with pytest.raises(ImportError, match=r"Use rf\.select_backend"):
        import returnn.frontend._numpy_backend  # noqa: F401


def test_an_option_makes_batch_norms_distributed():
    with global_config_ctx(Config({"rf_batch_norm_distributed": True})):
        assert rf.BatchNorm(rf.Dim(2)).distributed and not rf.BatchNorm(rf.Dim(2), distributed=False).distributed
    assert not rf.BatchNorm(rf.Dim(2)).distributed
