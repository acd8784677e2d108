"""Settings under which a write could happen twice, or for the wrong tenant."""

from contextlib import closing

import pytest

from support.gateway import CONFIG, KIM, POLICY, Site, refusal

ENFORCE = ("--mode", "enforce", *KIM)


@pytest.fixture(scope="module")
def deduplicating(tmp_path_factory):
    config = CONFIG.replace("record: result.refund.number", "tenant: args.shops")
    with closing(Site(tmp_path_factory.mktemp("deduplicating"), config)) as site:
        (site.folder / "policy.yaml").write_text(
            POLICY.replace("reconcile_with:", "idempotent: true\n    reconcile_with:")
        )
        with site.stdio(*ENFORCE) as gateway:
            yield gateway


def test_a_key_that_the_server_would_not_see_is_refused(deduplicating):
    run = deduplicating.run(idempotency_key="m-1")
    assert refusal(run.ticket("unseen")) == "misplaced_key"
    assert deduplicating.site.written("unseen") == []
    assert refusal(run.ticket("unseen", key="m-1")) is None


def test_the_servers_own_replay_settles_an_uncertain_write(deduplicating):
    run = deduplicating.run()
    assert run.ticket("twice", key="t-1", then="deduplicate").meta["tracegrade/receipt"] == "unknown"
    assert refusal(run.ticket("twice", key="t-1", state="urgent")) == "key_reused"
    assert run.ticket("twice", key="t-1", then="deduplicate").meta["tracegrade/receipt"] == "replayed"
    assert refusal(deduplicating.run().ticket("twice", key="t-2")) is None


def test_an_empty_list_of_tenants_is_not_the_callers(deduplicating):
    assert refusal(deduplicating.run().call("refund", order="all", amount=1, shops=[])) == "value_missing"
    assert refusal(deduplicating.run().call("refund", order="own", amount=1, shops=["north"])) is None


@pytest.mark.parametrize("setting", ["timeout: 5", "found: result.misspelt"])
def test_a_write_that_the_lookup_shows_is_not_sent_again_without_a_setting_for_it(site, setting):
    (site.folder / "gateway.yaml").write_text(CONFIG.replace("found: result.tickets.id", setting))
    with site.stdio(*ENFORCE) as gateway:
        run = gateway.run()
        run.ticket("shown", key="s-1", then="raise")
        run.call("find_ticket", order="shown")
        assert refusal(run.ticket("shown", key="s-1", then="raise")) == "duplicate_effect"
    assert len(site.written("shown")) == 1
