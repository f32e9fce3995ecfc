import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

from everlight_jax.errors import EverLightError
from everlight_jax.io.backbones import FOLDER_VARIABLE, Backbone, read_backbone

BACKBONE = Backbone("maker/tiny", "0" * 40)


def test_offline_the_error_says_how_to_supply_a_folder_and_that_works(tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    monkeypatch.delenv(FOLDER_VARIABLE, raising=False)
    with pytest.raises(EverLightError, match=f"FOLDER/tiny/model.safetensors.*{FOLDER_VARIABLE}"):
        read_backbone(BACKBONE)

    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(EverLightError, match="missing or damaged"):
        read_backbone(BACKBONE)
    (tmp_path / "tiny").mkdir()
    safetensors.numpy.save_file({"weight": np.arange(3.0)}, tmp_path / "tiny/model.safetensors")
    np.testing.assert_array_equal(read_backbone(BACKBONE)["weight"], [0, 1, 2])
