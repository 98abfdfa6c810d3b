default_scope = "mmdet"
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50, ignore_last=False),
    checkpoint=dict(type="CheckpointHook", interval=1),
)
log_processor = dict(window_size=50)
