# Two bases may not both define `model`, so each config assigns this to its `roi_head`.
ivr_head = dict(
    type="mmvisreason.IVRRoIHead",
    reasoning=dict(
        # With 256 channels here, the head would add nearly half to a training step.
        local_module=dict(channels=128, hidden=1024, clamp=True, widen=True),
        global_module=dict(channels=256),
    ),
)
