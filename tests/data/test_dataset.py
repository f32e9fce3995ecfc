import itertools
import json
import resource
import shutil
from collections import Counter

import jax
import numpy as np
import pytest

from everlight_jax.configs.common import loop_config
from everlight_jax.data.dataset import Loader, RecordOrder, open_splits, resize_panoramas
from everlight_jax.data.records import find_dataset
from everlight_jax.errors import EverLightError
from everlight_jax.geometry.sphere import flux
from everlight_jax.tfds_builders.folder import MOST_SHARDS
from everlight_jax.training.sharding import Layout
from tests.data.folders import HEIGHT, ROWS, build, write_folder

LOCATIONS = [[0, 1, 2, 3], [4], [5], [6, 7], [8]]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("dataset")
    build(write_folder(root / "panoramas", ROWS), root / "data")
    return root / "data"


def batches(split, first, count, **settings):
    config = loop_config(batch_size=4, panorama_height=HEIGHT, **settings)
    loader = Loader(split, config, Layout(jax.devices()[:1], 4, False).batch)
    return loader.is_resident, jax.device_get(list(itertools.islice(loader.batches(first), count)))


def test_locations_are_drawn_evenly_and_so_are_their_files():
    counts = Counter(RecordOrder(LOCATIONS, 0).take(0, 5 * 40).tolist())
    assert [counts[record] for record in range(9)] == [10, 10, 10, 10, 40, 40, 20, 20, 40]


def test_any_stretch_of_the_order_can_be_taken_alone():
    whole = RecordOrder(LOCATIONS, 3).take(0, 40)
    for first, count in itertools.product(range(12), (1, 4, 5, 17)):
        assert (RecordOrder(LOCATIONS, 3).take(first, count) == whole[first:][:count]).all()
    assert (whole != RecordOrder(LOCATIONS, 4).take(0, 40)).any()


def test_streaming_from_a_later_batch_gives_what_the_device_holds(dataset):
    training, _ = open_splits(dataset)
    is_resident, held = batches(training, 0, 5)
    is_also_resident, streamed = batches(training, 2, 3, device_data_gb=0.0)
    assert is_resident and not is_also_resident
    np.testing.assert_equal(jax.tree.leaves(streamed), jax.tree.leaves(held[2:]))


def test_training_draws_on_the_train_split_alone(dataset):
    training, validation = open_splits(dataset)
    drawn = {float(t) for batch in batches(training, 0, 6)[1] for t in batch.threshold}
    assert drawn == {float(training[number].threshold) for number in range(9)}
    assert [item.name for item in validation.items] == ["yard0", "yard1"]


def test_shrinking_keeps_the_flux_of_a_sun(dataset):
    panorama = open_splits(dataset)[0][0]
    small = resize_panoramas(panorama, 8)
    assert small.valid.shape == (8, 16) and small.valid.all()
    np.testing.assert_allclose(flux(small.radiance), flux(panorama.radiance), rtol=0.005)


def test_a_missing_newer_or_damaged_dataset_is_one_clear_error(dataset, tmp_path):
    with pytest.raises(EverLightError, match="holds no dataset"):
        open_splits(tmp_path)
    folder = find_dataset(shutil.copytree(dataset, tmp_path / "copy"))
    for shard in folder.glob("*train.array_record*"):
        shard.write_bytes(shard.read_bytes()[:100])
    with pytest.raises(EverLightError, match="damaged"):
        open_splits(tmp_path / "copy")[0][0]
    (folder / "index.json").write_text(json.dumps({"version": 3}))
    with pytest.raises(EverLightError, match="format 3.*Upgrade"):
        open_splits(tmp_path / "copy")


def test_a_low_limit_on_open_files_is_raised(dataset):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))  # As on macOS.
    try:
        open_splits(dataset)
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 2 * MOST_SHARDS
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
