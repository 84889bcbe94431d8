import pytest
from hypothesis import given
from hypothesis import strategies as st

from consumer.fields import Composite, Each, FieldPath, First
from consumer.settings.fields import field_text, parse_path
from tests.support.config import sketch_of


@pytest.mark.parametrize(
    ("text", "root", "steps"),
    [
        ("size", "size", ()),
        ("key.id", "key", ("id",)),
        ("value.items[0].sku", "value", ("items", 0, "sku")),
        ("value.0", "value", ("0",)),
        ("value[*][*]", "value", (Each.ELEMENT, Each.ELEMENT)),
        ('value["dotted.name"]', "value", ("dotted.name",)),
        ("value['a \"b\"']", "value", ('a "b"',)),
        ("value.@timestamp.größe", "value", ("@timestamp", "größe")),
        ("header.trace.id", "header", ("trace.id",)),
        ('header["a b"]', "header", ("a b",)),
    ],
)
def test_paths(text, root, steps):
    assert parse_path(text) == FieldPath(root, steps)


@given(st.lists(st.text() | st.integers(0, 10**6) | st.just(Each.ELEMENT), max_size=4))
def test_the_text_of_a_path_reads_back(steps):
    path = FieldPath("value", tuple(steps))
    assert parse_path(field_text(path)) == path


def test_lists_and_first_nest():
    field = sketch_of("field: [topic, {first: [key, size]}]").selection.key
    assert field == Composite((FieldPath("topic"), First((FieldPath("key"), FieldPath("size")))))
    assert field_text(field) == "[topic, {first: [key, size]}]"


def test_a_list_of_fields_names_each_label_after_its_last_name():
    sketch = sketch_of("by: [value.geo.region, 'value.tags[*]', partition, header.tenant]")
    assert sketch.labels == ("partition", "region", "tags", "tenant")


def test_a_label_may_come_from_an_enclosing_list():
    sketch = sketch_of("field: 'value.orders[*].items[*].sku', by: 'value.orders[*].region'")
    assert sketch.labels == ("region",)
