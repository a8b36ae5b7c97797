"""Races and storms."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import accumulate

import requests

from tests.support.alerts import BEGAN, body, firing, mail_settings, post, resolved, settled
from tests.support.mailbox import Mailbox
from tests.support.waiting import eventually

TAKES_A_PLACE = {"incident.diagnosis.started": 1, "notification.attempt.started": 1}
LEAVES_IT = {"incident.diagnosed": -1, "notification.attempt.finished": -1}


def test_racing_copies_over_two_processes_give_one_mail_and_changing_repeats_use_no_update(serve):
    with Mailbox() as mailbox:
        config = mail_settings(mailbox) + "[incidents]\nrediagnose_seconds = 0"
        nodes = [serve(config), serve(config)]
        together = threading.Barrier(20)

        def send(n):
            together.wait()
            url, headers = (
                nodes[n % 2].url + "/callbacks/alertmanager",
                {"Authorization": "Bearer example-token"},
            )
            return requests.post(url, body(firing()), headers=headers, timeout=60).status_code

        with ThreadPoolExecutor(20) as pool:
            assert set(pool.map(send, range(20))) == {202}
        for n in range(50):
            post(nodes[n % 2], firing(annotations={"description": f"value {n}"}))
        post(nodes[0], firing(severity="critical"))
        [incident] = settled(nodes[1])
    assert [mail.kind for mail in mailbox.mails] == ["firing", "update"]
    assert {each["reason"] for each in incident["suppressions"]} == {"identical_result"}


def test_storm_is_mailed_whole_through_fifty_places_and_holds_up_no_push(serve, consumer, tmp_path):
    release = threading.Event()
    (tmp_path / "app.log").write_text("all is well\n")
    with Mailbox() as mailbox:
        config = mail_settings(mailbox).replace("[smtp]", "[smtp]\ntimeout_seconds = 90")
        config += f'[[evidence]]\nname = "app"\nkind = "log"\npath = "{tmp_path}/app.log"'
        service, _second = serve(config), serve(config)
        mailbox.always("greeting", lambda: release.wait(90) and None)
        post(service, *(firing(instance=f"app-{n}") for n in range(499)), group="storm")
        eventually(lambda: len(mailbox.connections) == 50)
        post(service, firing(instance="latest", severity="critical"))
        assert service.get("/api/incident-queue") == {"capacity": 50, "in_progress": 50, "waiting": 450}

        service.watch()
        service.subscribe(consumer.url)
        service.push("a", "b")
        consumer.wait()

        release.set()
        mails = mailbox.wait(500, 120)
        eventually(lambda: not service.items("/api/notifications", state="pending"))

    assert len({mail.subject for mail in mails}) == len(mailbox.mails) == 500
    events = service.events()
    started = [event["aggregate_id"] for event in events if event["type"] == "incident.diagnosis.started"]
    assert service.get(f"/api/incidents/{started[50]}")["severity"] == "critical"
    taken = most = 0
    for event in events:
        taken += (TAKES_A_PLACE | LEAVES_IT).get(event["type"], 0)
        most = max(most, taken)
    assert (taken, most) == (0, 50)


def test_flapping_alerts_are_told_in_order_through_a_small_queue_and_a_flaky_relay(serve):
    dice, hosts = random.Random(1), [f"app-{n}" for n in range(8)]
    with Mailbox() as mailbox:
        patient = "backoff_seconds = [0.02]", "max_attempts = 100", "max_age_seconds = 600"
        service = serve(mail_settings(mailbox, "queue_capacity = 3", *patient))
        mailbox.script("mail", *dice.choices([None, "451 later"], k=60))
        for outage in range(3):
            for alert in (firing, resolved):
                began = BEGAN + timedelta(minutes=2 * outage)
                post(service, *(alert(began, instance=host) for host in hosts), group="")
        settled(service)

    for host in hosts:
        kinds = [mail.kind for mail in mailbox.mails if mail.subject.endswith(host)]
        assert kinds == ["firing", "resolved"] * 3
    steps = {"notification.attempt.started": 1, "notification.attempt.finished": -1}
    assert max(accumulate(steps.get(event["type"], 0) for event in service.events())) == 3
