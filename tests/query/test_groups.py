import random
from collections import Counter, deque

from hypothesis import given, settings
from hypothesis import strategies as st

from consumer.query import panes as pane_store
from consumer.records import Rows
from consumer.windows.pane import Pane
from tests.support.workbench import MINUTE, SECOND, Workbench, counts

BY_TENANT = {"type": "frequency", "by": {"tenant": "value.t"}, "min_share": 0}


def read(bench, tenants, keys=None):
    bench.read(keys or ["k"] * len(tenants), values=[{"t": tenant} for tenant in tenants])


def test_three_heavy_groups_after_many_light_ones():
    bench = Workbench(BY_TENANT)
    light = 200_000
    bench.take(Rows(["k"] * light, by=([f"light-{n}" for n in range(light)],)))
    read(bench, ["a", "b", "c"] * 500)
    checkpoint = bench.checkpoint()

    groups = bench.groups()
    assert len(groups) == 201
    assert list(groups)[:3] == ["a", "b", "c"]
    assert [groups[name].result.volume for name in "abc"] == [500] * 3
    assert sum(group.result.volume for group in groups.values()) == light + 1500
    assert groups["a"].partial
    assert sum(len(part.data) for part in checkpoint.parts) < 20_000


def test_a_new_group_is_admitted_once_the_window_has_passed():
    bench = Workbench(BY_TENANT | {"max_groups": 2}, windows="1m")
    read(bench, ["a", "a", "b", "b", "c"])
    bench.checkpoint()
    assert {name: group.partial for name, group in bench.groups().items()} == {
        "a": False,
        "b": False,
        "__other__": False,
    }
    bench.checkpoint(later=MINUTE + 2 * SECOND)
    read(bench, ["c"])
    bench.checkpoint()
    assert {name: group.partial for name, group in bench.groups().items()} == {"c": False}


def test_a_group_named_like_the_folded_one_stays_apart():
    bench = Workbench(BY_TENANT | {"max_groups": 2})
    read(bench, ["__other__", "__other__", None, None, "c"])
    bench.checkpoint()
    volumes = {name: group.result.volume for name, group in bench.groups().items()}
    assert volumes == {r"\x5f_other__": 2, "__none__": 2, "__other__": 1}


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.tuples(st.sampled_from("abcdef"), st.sampled_from("xyz")), max_size=12))
)
def test_bounds_hold_through_any_folding(rounds):
    bench = Workbench(BY_TENANT | {"max_groups": 2}, windows="1h")
    for rows in filter(None, rounds[:30]):
        read(bench, *map(list, zip(*rows, strict=True)))
        bench.checkpoint(later=MINUTE)
    truth = Counter(row for rows in rounds[:30] for row in rows)
    bench.checkpoint()

    groups, merged = bench.groups(), bench.window()
    assert sum(group.result.volume for group in groups.values()) == truth.total()
    for (tenant, key), count in truth.items():
        answer = merged.query(key, {"tenant": tenant})
        volume = sum(n for (own, _), n in truth.items() if own == tenant)
        assert answer.lower_bound <= count <= answer.estimate
        assert answer.share_lower_bound <= count / volume
        if tenant in groups and not groups[tenant].partial:
            assert counts(groups[tenant].result)[key] == count
    for key in "xyz":
        assert merged.query(key, {}).estimate == sum(n for (_, k), n in truth.items() if k == key)


def test_each_group_counts_its_own_distinct_keys():
    chance = random.Random(1)
    rows = [(f"r{chance.randrange(3)}", f"z{chance.randrange(2)}", n % 90) for n in range(3000)]
    bench = Workbench({"type": "cardinality", "by": ["value.region", "value.zone"]})
    bench.read([str(k) for *_, k in rows], values=[{"region": r, "zone": z} for r, z, _ in rows])
    bench.checkpoint()
    truth = Counter(f"{region}/{zone}" for region, zone, _ in set(rows))
    assert {name: group.result.estimate for name, group in bench.groups().items()} == truth


def test_large_panes_are_merged_in_blocks_that_last_and_that_all_readers_share(monkeypatch):
    monkeypatch.setattr(pane_store, "LEAST_BLOCK_ROWS", 100)
    bench = Workbench(BY_TENANT | {"epsilon": 0.05}, windows="1m")
    chance, recent, inputs = random.Random(0), deque(maxlen=30), []
    merged = Pane.merged
    for _ in range(50):
        keys = [f"k{int(chance.paretovariate(0.4))}" for _ in range(400)]
        tenants = chance.choices("ab", k=len(keys))
        bench.take(Rows(keys, by=(tenants,)))
        recent.append(Counter(zip(tenants, keys, strict=True)))
        bench.checkpoint(later=2 * SECOND)
        with monkeypatch.context() as patch:
            patch.setattr(Pane, "merged", lambda *a: inputs.append(len(a[1])) or merged(*a))
            groups = bench.groups()
        truth = sum(recent, Counter())
        assert sum(group.result.volume for group in groups.values()) == truth.total()
        for tenant, group in groups.items():
            for item in group.result.top:
                assert item.lower_bound <= truth[tenant, item.key] <= item.estimate
    assert max(inputs) <= 15
    assert inputs.count(5) < 20  # about one for each block, and not five for each refresh
    bench.restart()
    assert bench.groups() == groups


def test_a_block_folds_no_group_that_the_window_has_room_for(monkeypatch):
    monkeypatch.setattr(pane_store, "LEAST_BLOCK_ROWS", 1)
    bench = Workbench(BY_TENANT | {"max_groups": 2}, windows="1m")
    for number in range(14):
        read(bench, ["a"] * 9 + (["burst"] * 20 if number == 2 else ["b"] * 3))
        bench.checkpoint(later=2 * SECOND)
    volumes = {name: group.result.volume for name, group in bench.groups().items()}
    assert volumes == {"a": 126, "b": 39, "__other__": 20}
