"""A chat's messages reach only its tenant's readers."""

from support.chat_spans import turn
from support.runs import SHOP_POLICY, to_otlp_json
from support.server import bearer, serving
from tracegrade.access.keys import Keys
from tracegrade.common.data_folder import DataFolder


def test_tenants_that_share_a_conversation_id_each_read_their_own(tmp_path):
    (policy := tmp_path / "policy.yaml").write_text(SHOP_POLICY)
    store = Keys(DataFolder(tmp_path / "data"))
    keys = {tenant: store.create(tenant, "reader", tenant) for tenant in ("north", "south", "east")}
    with serving(tmp_path / "data", "--policy", policy, key=store.create("admin", "admin")) as server:
        for tenant in ("north", "south"):
            own = {"trajectory.tenant.id": tenant, "trajectory.run.id": tenant}
            server.export(to_otlp_json(turn("chat", 1, f"From {tenant}, PIN-1234.", **own).end()))
            server.wait_for_verdict(tenant, "PASS")

        def get(route, who, **parameters):
            return server.http.get(f"/api/v1/{route}", params=parameters, headers=bearer(keys[who]))

        text = get("inspect/conversation", "south", conversation_id="chat").text
        assert "From south" in text and "north" not in text and "PIN-1234" not in text
        assert get("inspect/conversation", "south", conversation_id="chat", tenant_id="north").status_code == 404
        assert get("inspect/conversation", "east", conversation_id="chat").status_code == 404
        stamp = get("inspect", "north", run_id="north").json()["stamp"]
        asked = {"conversation_id": "chat", "run_id": "north"}
        for route in ("inspect", "inspect/messages", "inspect/conversation"):
            assert "From north" in get(route, "north", **asked).text
            assert get(route, "south", unless=stamp, **asked).status_code == 404
