"""The dashboard of what is in the records."""

from grafana_foundation_sdk.builders import common, dashboard, table
from grafana_foundation_sdk.models.dashboard import DataTransformerConfig, DynamicConfigValue
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from consumer.metric import ALERTS, OVER_CAPACITY
from deploy.grafana.parts import (
    SKETCH,
    SOURCE,
    WINDOW,
    answer,
    board,
    figure,
    graph,
    query,
    threshold_of,
    trust,
)

SHARE = answer("sketchwatch_share_lower_bound")
COUNT = answer("sketchwatch_frequency")
LOWER_BOUND = answer("sketchwatch_frequency_lower_bound")
BASELINE = answer("sketchwatch_frequency_baseline")
COLUMNS = {"At least": LOWER_BOUND, "At most": COUNT, "Share, at least": SHARE}
BREACHES = " or ".join(
    f"label_replace(max without (instance, pod) (sketchwatch_alert_{alert.id}{{{SKETCH}}}),"
    f' "alert", "{alert.id}", "", "")'
    for alert in ALERTS
    if alert is not OVER_CAPACITY
)


def traffic() -> dashboard.Dashboard:
    panels = [
        figure(
            "Past a threshold",
            "Values that are unusual, or past a threshold.",
            f"count({BREACHES}) or vector(0)",
            "none",
            red_from=1,
        ),
        figure(
            "Largest share",
            "The most that any one key holds of its sketch, or of its group.",
            f"max({SHARE})",
            "percentunit",
        ),
        *trust(),
        _top_keys(),
        graph(
            "Top keys over time",
            "Never below the true count or weight in the window.",
            COUNT,
            threshold=threshold_of("limit", WINDOW),
        ),
        graph(
            "Share over time",
            "Never above the key's true share.",
            SHARE,
            "percentunit",
            threshold=threshold_of("share"),
        ),
        graph(
            "Growth",
            "How many times its baseline a key has at least reached. Needs `baseline`.",
            f"{LOWER_BOUND} / ({BASELINE} > 0 or {BASELINE} + 1)",
            "suffix:x",
            threshold=threshold_of("spike"),
        ),
        graph(
            "Partition skew",
            "The busiest partition against a fair share. Needs a sketch with `field: partition`.",
            f"max without (key) ({SHARE}) * {answer('sketchwatch_frequency_keys')}"
            f" and on (stream, sketch) {threshold_of('skew')}",
            "suffix:x",
            threshold=threshold_of("skew"),
        ),
        graph(
            "Volume",
            "The exact count or weight of all that a sketch took in.",
            answer("sketchwatch_volume"),
        ),
        graph(
            "Distinct keys",
            "Estimated distinct keys in the window. Those of two groups cannot be added.",
            answer("sketchwatch_cardinality"),
        ),
        graph(
            "New keys",
            "Keys that the history before the window did not hold. Needs a `membership` sketch.",
            answer("sketchwatch_new_keys"),
        ),
        graph(
            "Spread",
            "Estimated distinct partners of the widest keys. Needs a `spread` sketch.",
            answer("sketchwatch_spread"),
            threshold=threshold_of("spread", WINDOW),
        ),
        graph(
            "Quantiles",
            "In the unit of the sketch's field. Needs a `quantile` sketch.",
            answer("sketchwatch_quantile"),
            least=None,
        ),
        graph(
            "Duplicates",
            "The share of records that repeat an id. Needs a `duplicates` sketch.",
            answer("sketchwatch_duplicate_ratio"),
            "percentunit",
        ),
    ]
    built = board("Traffic", "Hot keys, distinct counts and other sketches of Kafka topics.")
    for panel in panels:
        built.with_panel(panel)
    return built


def _top_keys() -> table.Panel:
    refs = dict(zip("ABC", COLUMNS, strict=True))
    columns = {
        "excludeByName": dict.fromkeys(["Time", "window", "job"], True),
        "renameByName": {f"Value #{ref}": name for ref, name in refs.items()},
    }
    return (
        table.Panel()
        .title("Top keys")
        .description("The true count or weight in the window lies between the two bounds.")
        .datasource(SOURCE)
        .targets(
            [
                query(COLUMNS[name], ref).instant().format(PromQueryFormat.TABLE)
                for ref, name in refs.items()
            ]
        )
        .with_transformation(DataTransformerConfig("merge", options={}))
        .with_transformation(DataTransformerConfig("organize", options=columns))
        .override_by_name("Share, at least", [DynamicConfigValue("unit", "percentunit")])
        # Without this, Grafana formats a key made of digits as a number, and rounds a long one.
        .override_by_name("key", [DynamicConfigValue("unit", "string")])
        .sort_by([common.TableSortByFieldState().display_name("Share, at least").desc(True)])
        .filterable(True)
        .span(24)
        .height(11)
    )
