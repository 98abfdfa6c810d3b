# Visual Genome as `mmvisreason prepare vg` writes it. Its files are named like ADE20K's.
_base_ = "ade_boxes.py"

train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(data_root="data/vg"))
