_base_ = "vsram_vgg16_cub.py"

model = dict(
    backbone=dict(
        type="mmvisreason.ResNet",
        depth=50,
        norm_eval=True,  # The steps see different scales.
        init_cfg=dict(checkpoint="hf://timm/resnet50.tv_in1k"),
    ),
    feature_channels=2048,
)
