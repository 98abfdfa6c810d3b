# Two bases may not both define `model`, so each config assigns this to its `roi_head`.
ivr_head = dict(
    type="mmvisreason.IVRRoIHead",
    reasoning=dict(
        local_module=dict(channels=256, hidden=1024, clamp=True, widen=True),
        global_module=dict(channels=256),
    ),
)
