"""The index of a search leaves out no incident that reading them all would find."""

from random import Random

from tests.support import alerts

PIECES = ["Db", "prod", "-01", "é", "数据库", "a b", "%", "_", '"', "\\", "Pay", "ment", ":80", "{", ","]


def test_any_part_of_a_label_or_summary_finds_exactly_the_incidents_that_have_it(service):
    random = Random(1)

    def text():
        return "".join(random.choices(PIECES, k=4))

    texts = {f"n{number}": (text(), text()) for number in range(60)}
    alerts.post(
        service,
        *(
            alerts.firing(instance=name, place=place, annotations={"summary": summary})
            for name, (place, summary) in texts.items()
        ),
    )
    alerts.settled(service)

    def found(**query):
        return {each["labels"]["instance"] for each in service.items("/api/incidents", **query)}

    for place, summary in texts.values():
        quoted = place.replace("\\", "\\\\").replace('"', '\\"')
        assert found(matcher=f'place="{quoted}"') == {name for name in texts if texts[name][0] == place}
        start = random.randrange(3)
        part = random.choice([place, summary])[start : start + 6].replace("\\", " ").replace('"', " ")
        for word in [each for each in part.split() if len(each.encode()) > 3]:
            having = {name for name, both in texts.items() if word.lower() in "\n".join(both).lower()}
            assert found(q=word.replace("p", "P").replace("D", "d")) == having, word


def test_a_word_that_over_a_thousand_incidents_have_finds_them_all(serve):
    service = serve("[incidents]\nmax_open = 2000")
    alerts.post(service, *(alerts.firing(instance=f"host-{number}") for number in range(1010)))
    assert len(service.items("/api/incidents", q="host")) == 1010
    assert len(service.items("/api/incidents", q="host host-1009")) == 1
