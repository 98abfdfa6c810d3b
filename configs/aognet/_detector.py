# What the AOGNet detectors share. Two bases may not both define `model`, so each config assigns it.
aognet12m = dict(type="mmvisreason.AOGNet", arch="12m", frozen_stages=1, norm_eval=True)
pretrained_help = (
    "No hub has AOGNet weights. There are three ways on. (1) Download the authors' "
    "model_best.pth.tar, which is for research only, from github.com/iVMCL/AOGNet-v2 and pass "
    "`--pretrained FILE`. (2) Train the backbone with `mmvisreason train aognet12m_in1k`, or the "
    "ImageNet config of the same size and norm, and pass its checkpoint. (3) Train from scratch, "
    "with trainable norms: faster_rcnn_aognet12m_scratch_coco, mask_rcnn_aognet12m_scratch_coco, "
    "or this config with `--pretrained none`."
)
