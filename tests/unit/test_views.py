from msgspec import defstruct

from domain.aggregate import Aggregate
from eventlog.views import Catalogue, Snapshots


def test_a_new_field_deep_in_an_aggregate_changes_the_layout():
    def layout(*fields):
        part = defstruct("Part", fields)
        kind = defstruct("Whole", [("parts", list[part], [])], bases=(Aggregate,), namespace={"facts": ()})
        return Catalogue([Snapshots("wholes", kind, {})]).layout

    assert layout("a") == layout("a") != layout("a", "b")
