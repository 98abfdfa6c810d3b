"""Train or run torchvision's detectors by turns, on the batches that the other programs get."""

import argparse
import itertools
from typing import Any

import mmvisreason  # noqa: F401

# isort: split
import torch
from mmdet.datasets import AspectRatioBatchSampler
from mmengine.dataset import DefaultSampler
from pycocotools import mask as mask_tools
from torch import Tensor
from torch.utils.data import DataLoader
from torchvision.io import decode_image
from torchvision.models import detection
from torchvision.ops import FrozenBatchNorm2d

from mmvisreason.coco.segmentations import to_rle
from mmvisreason.datasets import CocoDataset
from mmvisreason.weights import read_checkpoint
from tools.benchmarks.turns import Turns
from tools.benchmarks.weights import RESNET50, spread_scores

_WORKERS = 4  # As in torchvision's reference script.
_SMALL = dict(
    min_size=256,
    max_size=320,
    box_batch_size_per_image=32,
    rpn_post_nms_top_n_train=64,
    rpn_post_nms_top_n_test=64,
)


class Samples(CocoDataset):
    """(image, target) pairs in torchvision's format."""

    with_masks = False

    @property
    def _reads_masks(self) -> bool:
        return self.with_masks

    def __getitem__(self, index: int) -> tuple[Tensor, dict[str, Tensor]]:
        record = self.pipeline_input(index)
        objects = [item for item in record["instances"] if not item["ignore_flag"]]
        target = dict(
            boxes=torch.tensor([item["bbox"] for item in objects]).view(-1, 4),
            labels=torch.tensor([item["bbox_label"] + 1 for item in objects], dtype=torch.long),
        )
        if self.with_masks:
            rles = [to_rle(item["mask"], record["height"], record["width"]) for item in objects]
            target["masks"] = torch.from_numpy(mask_tools.decode(rles)).permute(2, 0, 1)
        return decode_image(record["img_path"], "RGB") / 255, target


def build(masks: bool, weights: str, small: bool) -> Any:
    """Return the model as torchvision builds it around pretrained weights."""
    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet50", weights=None, norm_layer=FrozenBatchNorm2d
    )
    backbone.body.load_state_dict(read_checkpoint(weights).state, strict=False)
    options = _SMALL if small else {}
    return (detection.MaskRCNN if masks else detection.FasterRCNN)(backbone, 81, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["train", "test"])
    parser.add_argument("model", choices=["faster_rcnn", "mask_rcnn"])
    parser.add_argument("data_root")
    parser.add_argument("batch_size", type=int)
    parser.add_argument("--pretrained", default=RESNET50)
    parser.add_argument("--small", action="store_true", help="small images, and few proposals")
    parser.add_argument("--amp", action="store_true", help="train in fp16, or on a CPU in bf16")
    args = parser.parse_args()
    training, masks = args.mode == "train", args.model == "mask_rcnn"
    split = "train2017" if training else "val2017"
    data = Samples(
        data_root=args.data_root,
        ann_file=f"annotations/instances_{split}.json",
        data_prefix=dict(img=split),
        filter_cfg=dict(filter_empty_gt=True),
        test_mode=not training,
    )
    data.with_masks = masks and training
    batches = AspectRatioBatchSampler(DefaultSampler(data, shuffle=False), args.batch_size)
    loader: DataLoader = DataLoader(
        data, batch_sampler=batches, collate_fn=list, num_workers=_WORKERS, persistent_workers=True
    )
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = build(masks, args.pretrained, args.small).to(device).train(training)
    optimizer = torch.optim.SGD(model.parameters(), lr=2e-5, momentum=0.9, weight_decay=1e-4)
    scaler = torch.amp.GradScaler(device, enabled=args.amp and device == "cuda")
    if not training:
        spread_scores(
            model.roi_heads.box_predictor.cls_score, lambda: model([data[0][0].to(device)])
        )

    turns = Turns()
    for batch in itertools.chain.from_iterable(itertools.repeat(loader)):
        turns.before_step()
        images = [image.to(device) for image, _ in batch]
        if training:
            targets = [{key: v.to(device) for key, v in target.items()} for _, target in batch]
            with torch.autocast(device, enabled=args.amp):
                loss = torch.stack(list(model(images, targets).values())).sum()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            loss.item()
        else:
            with torch.inference_mode():
                for found in model(images):
                    found = {key: value.cpu() for key, value in found.items()}
                    if masks:
                        bitmaps = (found["masks"][:, 0] > 0.5).permute(1, 2, 0)
                        mask_tools.encode(bitmaps.numpy().astype("uint8", order="F"))
        turns.after_step(len(batch))


if __name__ == "__main__":
    main()
