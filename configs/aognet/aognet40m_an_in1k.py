_base_ = "aognet40m_in1k.py"

model = dict(backbone=dict(attentive="variation"))
optim_wrapper = dict(optimizer=dict(nesterov=False))
