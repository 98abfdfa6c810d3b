# The input and the ResNet-50 of every detector and region classifier.
model = dict(
    data_preprocessor=dict(
        type="mmvisreason.ChannelsLastPreprocessor",
        bgr_to_rgb=True,
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        pad_size_divisor=32,
    ),
    backbone=dict(
        type="mmvisreason.ResNet",
        depth=50,
        frozen_stages=1,
        norm_eval=True,
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet50.tv_in1k"),
    ),
)
