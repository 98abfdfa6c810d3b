import os

import pytest

from mmvisreason.launch import group


@pytest.mark.parametrize(
    ("own_address", "local_ranks", "expected"),
    [("127.0.1.1", "8", "eno1"), ("192.0.2.7", "8", None), ("127.0.1.1", "16", None)],
)
def test_gloo_leaves_the_loopback_device_between_nodes(
    monkeypatch, tmp_path, own_address, local_ranks, expected
):
    (tmp_path / "route").write_text("Iface Destination\ndocker0 000011AC\neno1 00000000\n")
    monkeypatch.setattr(group, "_ROUTES", tmp_path / "route")
    monkeypatch.setattr(group.socket, "gethostbyname", lambda _: own_address)
    job = dict(WORLD_SIZE="16", LOCAL_WORLD_SIZE=local_ranks, MASTER_ADDR="node0")
    monkeypatch.setattr(os, "environ", job)
    group._choose_interface()
    assert job.get("GLOO_SOCKET_IFNAME") == expected
