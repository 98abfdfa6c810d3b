import numpy as np
import pytest
import torch
from mmpretrain.datasets import PackInputs

from mmvisreason.datasets.labelled_images import ClutteredDigits
from mmvisreason.datasets.transforms import PackLabel
from mmvisreason.errors import InputError
from tests.datasets.test_classification import folders
from tests.fine_grained import write_digits


def scenes(root, split, **options):
    dataset = ClutteredDigits(str(root), split, test_mode=split == "val", **options)
    return [dataset[index] for index in range(len(dataset))]


def pixels(samples):
    return np.stack([sample["img"] for sample in samples])


def test_a_translated_digit_is_whole_and_reaches_every_edge(tmp_path):
    samples = scenes(write_digits(tmp_path, 200), "val", scraps=0)
    for sample in samples:
        assert (sample["img"] == 100 + 10 * sample["gt_label"]).sum() == 28 * 28
        assert np.count_nonzero(sample["img"]) == 28 * 28
    assert pixels(samples).any(0)[[0, -1, 30, 30], [30, 30, 0, -1]].all()


def test_scraps_are_added_to_the_same_digit(tmp_path):
    clean, cluttered = (pixels(scenes(write_digits(tmp_path), "val", scraps=n)) for n in (0, 4))
    added = (cluttered != clean).sum((1, 2))
    assert (cluttered >= clean).all()
    assert added.mean() > 2 * 64 and added.max() <= 4 * 64


@pytest.mark.parametrize("split", ["train", "val"])
def test_only_training_scenes_follow_the_global_seed(tmp_path, split):
    drawn = []
    for seed in (0, 0, 1):
        np.random.seed(seed)
        drawn.append(pixels(scenes(write_digits(tmp_path), split)))
    assert np.array_equal(drawn[0], drawn[1])
    assert np.array_equal(drawn[0], drawn[2]) == (split == "val")


def test_image_files_are_refused(tmp_path):
    folders(tmp_path)
    with pytest.raises(InputError, match="MNIST's files or arrays"):
        scenes(tmp_path, "val")


@pytest.mark.parametrize("shape", [(4, 6), (4, 6, 3)])
def test_a_bare_label_comes_with_mmpretrains_input(shape):
    sample = dict(
        img=np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), gt_label=3
    )
    packed = PackLabel()(sample)
    assert torch.equal(packed["inputs"], PackInputs()(sample)["inputs"])
    assert packed["data_samples"] == 3
