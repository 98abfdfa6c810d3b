# The authors resize bicubically for this network alone.
_base_ = "_in1k.py"


def _bicubic(pipeline):
    steps = [dict(step, interpolation="bicubic") if "scale" in step else step for step in pipeline]
    return dict(dataset=dict(pipeline=steps))


train_dataloader = _bicubic(_base_.train_pipeline)
val_dataloader = test_dataloader = _bicubic(_base_.test_pipeline)
