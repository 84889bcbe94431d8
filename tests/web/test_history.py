from dataclasses import replace

from consumer.query.snapshot import MAX_GROUPS, MAX_POINTS, Snapshot
from consumer.types.cardinality import Cardinality, CardinalityResult
from tests.support.published import SPAN, published_of, view


def users_at(second):
    groups = {str(n): CardinalityResult(1, estimate=second) for n in range(2 * MAX_GROUPS)}
    return view("users", Cardinality(), groups, by="app", span=replace(SPAN, end=1000 * second))


def history_after(serve, seconds):
    published = published_of(users_at(seconds[0]))
    for second in seconds:
        published.publish(Snapshot((users_at(second),)))
    return serve(published).get("/api/v1/history").json["history"]


def test_it_is_bounded_in_points_and_groups(serve):
    trails = history_after(serve, range(1001))
    assert [trail["labels"]["app"] for trail in trails] == list(map(str, range(MAX_GROUPS)))
    assert trails[0]["points"] == [[second, second] for second in range(0, 1001, 2)][-MAX_POINTS:]


def test_no_line_crosses_a_leap(serve):
    assert history_after(serve, [5, 10, 600, 605])[0]["points"] == [[600, 600], [605, 605]]
