_base_ = "acnet_vgg16_cub.py"

model = dict(
    backbone=dict(
        type="mmvisreason.ResNet",
        depth=50,
        num_stages=3,
        init_cfg=dict(checkpoint="hf://timm/resnet50.tv_in1k"),
    ),
    head=dict(in_channels=1024, channels=512),
)
