"""A mixed history, and all that the API says of it."""

from tests.support import alerts
from tests.support.forge import ZERO, repository
from tests.support.remotes import Watched
from tests.support.waiting import eventually

SUBSCRIPTIONS = "/api/webhook-subscriptions"
WATCHES = "/api/listeners/branches"
EVERY_EVENT = ["branch.updated", "branch.deleted", "incident.opened", "incident.updated", "incident.resolved"]
WITH_DETAILS = [WATCHES, SUBSCRIPTIONS, "/api/deliveries", "/api/incidents", "/api/notifications"]


def play(service, consumers, repo):
    """Pushes, retries, scans and incidents. It returns once nothing is left to send."""
    service.watch(branch="main")
    service.watch(branch="größe/*")
    service.subscribe(consumers(503, 200).url, EVERY_EVENT, name="flaky")
    service.subscribe(consumers(410).url, name="gone", branch="größe/*")
    service.subscribe(consumers().url, EVERY_EVENT, name="paused", paused=True)
    doomed = service.subscribe(consumers().url, paused=True)
    for move in ((ZERO, "A"), "AB", "AB", "CD", "BC", (ZERO, "A", "größe/<b>"), ("A", ZERO, "größe/<b>")):
        service.push(*move)
    service.push("A", "B", repository=repository("other/repo", 9))
    service.call("PATCH", f"{SUBSCRIPTIONS}/{doomed['id']}", max_in_flight=1)
    service.call("DELETE", f"{SUBSCRIPTIONS}/{doomed['id']}")

    first = repo.commit()
    watched = Watched(service, repo, "checked", verify="always")
    watched.settled(watched.push(first, repo.commit()))
    watched.rest()
    repo.commit()
    assert watched.apply("once").json()["status"] == "applied"
    watched.patch(verify="when_in_doubt")
    watched.rest()
    service.call("DELETE", watched.path)

    warning, critical = alerts.firing(), alerts.firing(severity="critical")
    for notices in (
        [warning],
        [warning],
        [critical],
        [alerts.resolved(), alerts.resolved(severity="critical")],
    ):
        alerts.post(service, *notices)
        alerts.settled(service)
    alerts.post(service, alerts.firing(alertname="DiskFull"))
    service.call("POST", f"/api/incidents/{alerts.settled(service)[-1]['id']}/close")
    rest(service)
    service.call("POST", f"/api/deliveries/{service.deliveries(state='succeeded')[0]['id']}/redeliver")
    rest(service)


def rest(service):
    alerts.settled(service)
    paused = {each["id"] for each in service.items(SUBSCRIPTIONS) if each["paused"]}
    eventually(
        lambda: all(
            each["state"] in ("succeeded", "failed") or each["subscription_id"] in paused
            for each in service.deliveries()
        )
    )


def paths(service):
    found = ["/api/events?limit=1000", "/api/branches?include_deleted=true"]
    for path in WITH_DETAILS:
        found += [f"{path}?limit=1000", *(f"{path}/{each['id']}" for each in service.items(path))]
    return found


def answers(service):
    keys = {event["correlation_id"] for event in service.events()}
    keys |= {event["data"]["after"] for event in service.events("branch.updated")} | {"TomcatDown"}
    return {path: service.get(path) for path in (*paths(service), *(f"/api/trace/{key}" for key in keys))}
