"""Hypothesis strategies that damage a real JSON body."""

import json

from hypothesis import strategies as st

_AWKWARD = ["", "\0", "\ud800", "\\u0000", "'", '"', "\n", "x" * 5000, "語" * 900, "refs/heads/", "0" * 40]
_TIMES = [
    "0001-01-01T00:00:00Z",
    "0001-01-01T00:00:00+14:00",
    "9999-12-31T23:59:59.999999999-12:00",
    "2026-01-01",
]
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(_AWKWARD + _TIMES),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_AWKWARD), inner, max_size=3),
    max_leaves=4,
)


@st.composite
def _with_other_values(draw, body):
    document = json.loads(body)
    for _ in range(draw(st.integers(1, 3))):
        parent = document
        while parent:
            key = draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
            if isinstance(parent[key], dict | list) and parent[key] and draw(st.integers(0, 4)):
                parent = parent[key]
                continue
            if draw(st.integers(0, 5)):
                parent[key] = draw(_VALUES)
            else:
                del parent[key]
            break
    return json.dumps(document).encode()


@st.composite
def _with_other_bytes(draw, body):
    start = draw(st.integers(0, len(body)))
    return (
        body[:start]
        + draw(st.binary(max_size=4))
        + body[start + draw(st.sampled_from([0, 1, 50, len(body)])) :]
    )


def mutations(body):
    return st.one_of(_with_other_values(body), _with_other_values(body), _with_other_bytes(body))
