"""How batches reach a GPU, and share its passes."""

import pickle

import pytest
import torch
from mmengine.dataset import pseudo_collate
from mmengine.hooks import Hook
from torch.utils.data import DataLoader

from mmvisreason import apis
from mmvisreason.engine import sharing
from mmvisreason.engine.packing import packing
from mmvisreason.engine.precision import autocast
from tests.gpu import families
from tests.models.rcnn.support import random_batch

pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="test_simulated.py runs these on the simulated GPU"
)


def test_a_batch_arrives_whole_in_one_pinned_buffer():
    batch = random_batch((3, 0))
    batch["inputs"][0] = batch["inputs"][0].flip(1).mT
    samples = [dict(zip(batch, own, strict=True)) for own in zip(*batch.values(), strict=True)]
    loader = DataLoader(samples, 2, num_workers=1, pin_memory=True, collate_fn=pseudo_collate)
    loader.collate_fn = packing(loader)
    (found,) = loader

    def tensors(batch):
        objects = [sample.gt_instances for sample in batch["data_samples"]]
        return [*batch["inputs"], *(x for own in objects for x in (own.bboxes, own.labels))]

    torch.testing.assert_close(tensors(found), tensors(batch), rtol=0, atol=0)
    filled = [tensor for tensor in tensors(found) if tensor.numel()]
    assert len({tensor.untyped_storage().data_ptr() for tensor in filled}) == 1
    assert filled[0].is_pinned()
    assert found["data_samples"][0].metainfo == batch["data_samples"][0].metainfo


class Passes(Hook):
    def before_test(self, runner):
        self.sizes = []
        runner.network.neck.register_forward_hook(lambda _, x, y: self.sizes.append(len(y[0])))


def test_images_of_one_shape_share_a_pass_and_keep_their_results(data, tmp_path, monkeypatch):
    families.train("mask_rcnn_rla", data, tmp_path, steps=1, validate=False)
    config, options, _ = families.FAMILIES["mask_rcnn_rla"]
    options = options | {
        "test_dataloader.num_workers": 0,
        "test_dataloader.dataset": dict(
            ann_file="annotations/instances_train.json", data_prefix=dict(img="train")
        ),
        "test_dataloader.dataset.pipeline.1": dict(
            type="RandomChoiceResize", scales=[(64, 48), (96, 64)], keep_ratio=True
        ),
    }
    results, checkpoint = [], (tmp_path / "last_checkpoint").read_text()
    for at_hand in (1, 8):
        monkeypatch.setattr(sharing, "_IMAGES_AT_HAND", at_hand)
        out, hook = tmp_path / f"{at_hand}.pkl", Passes()
        apis.test(
            config,
            checkpoint,
            data_root=data / "scenes",
            work_dir=tmp_path / str(at_hand),
            out=out,
            draw=hook,
            plots=False,
            cfg_options=options,
        )
        found = pickle.loads(out.read_bytes())
        results.append([(one["img_id"], one["pred_instances"]["scores"]) for one in found])
        assert sum(hook.sizes) == 10 and (len(hook.sizes) <= 4) == (at_hand > 1)
    torch.testing.assert_close(*results, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("precision", "allowed"), [("fp32", False), ("tf32", True)])
def test_fp32_is_not_rounded_to_tf32(precision, allowed):
    with autocast(torch.device("cuda"), precision):
        assert torch.backends.cudnn.allow_tf32 == allowed
    assert torch.backends.cudnn.allow_tf32
