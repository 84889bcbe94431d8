from dataclasses import replace

from consumer.types.frequency import Frequency
from tests.support.published import FILLING, counted, published_of, view


def test_gaps_and_a_backfill_are_shown(serve):
    client = serve(published_of(view("keys", Frequency(), counted(["a"]), span=FILLING)))
    text = client.get("/metrics").body.decode()
    names = 'sketch="keys",stream="web",window="5m"'
    assert f'sketchwatch_window_gap{{reason="retention",{names}}} 1.0' in text
    assert f"sketchwatch_window_complete{{{names}}} 0.0" in text
    assert f"sketchwatch_window_backfill_remaining_seconds{{{names}}} 9.0" in text
    [result] = client.get("/api/v1/results").json["results"]
    assert (result["gaps"], result["volume"]) == (["backfill", "retention"], 1)
    assert result["backfill"] == {"ratio": 0.25, "remaining_offsets": 750, "remaining_seconds": 9}


def test_a_window_of_which_nothing_is_known_has_no_figure(serve):
    unknown = replace(FILLING, known=False)
    client = serve(published_of(view("keys", Frequency(), counted([]), span=unknown)))
    text = client.get("/metrics").body.decode()
    assert "sketchwatch_window_gap" in text
    assert "sketchwatch_volume" not in text
    [result] = client.get("/api/v1/results").json["results"]
    assert (result["known"], "volume" in result) == (False, False)
    assert "estimate" not in client.get("/api/v1/query", {"key": "a"}).json
