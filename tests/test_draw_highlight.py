"""The paths that `highlight=` marks are those that a gradient can take."""

from test_draw import chain, groups, texts

import micrograd_nn as mn
from micrograd_nn import Value


def test_the_shift_inside_logsumexp_is_not_a_path():
    z = Value(0, label="z")
    edges = groups(mn.draw(mn.logsumexp([z, Value(0)]), highlight=z), "edge")
    # z - shift, exp, the sum, log of 2, and the shift added back
    assert sorted(text for edge in edges for text in texts(edge)) == ["0.5", "1", "1", "1", "1"]


def test_a_value_that_is_only_compared_has_no_path():
    x = Value(2, label="x")
    picture = mn.draw(chain(200) * (x > 0), highlight=x)
    assert "No gradient can reach x" in picture.source and len(groups(picture, "node")) > 8
