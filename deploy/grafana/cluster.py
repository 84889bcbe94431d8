"""The dashboard that ranks the topics of config/cluster.yaml."""

from grafana_foundation_sdk.builders import common, dashboard, table
from grafana_foundation_sdk.models.dashboard import DataTransformerConfig, DynamicConfigValue
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from deploy.grafana.parts import SOURCE, STREAM, answer, board, figure, graph, query, trust


def _by_topic(metric: str, sketch: str) -> str:
    """Returns each topic's highest value in one of the example's sketches."""
    return f"max by (stream, topic) ({_of_sketch(metric, sketch)})"


def _of_sketch(metric: str, sketch: str) -> str:
    return answer(f"sketchwatch_{metric}").replace('sketch=~"$sketch"', f'sketch="{sketch}"')


def _per_second(sketch: str) -> str:
    start, end = (
        _of_sketch(f"window_{edge}_timestamp_seconds", sketch) for edge in ("start", "end")
    )
    seconds = f"max by (stream) ({end} - {start})"
    return f"{_by_topic('volume', sketch)} / on (stream) group_left () {seconds}"


PARTITIONS = f"max by (stream, topic) (sketchwatch_topic_partitions{{{STREAM}}})"
SKEW = f"{_by_topic('share_lower_bound', 'partitions')} * {PARTITIONS}"
READ = _by_topic("sampled_ratio", "partitions")
HOTTEST = (
    "topk by (stream, topic) (1, max by (stream, topic, key)"
    f" ({_of_sketch('share_lower_bound', 'keys')}))"
)
_SHARE = "Hottest key's share, at least"
_COLUMNS = {
    "Records a second": (_per_second("partitions"), "short"),
    "Bytes a second": (_per_second("bytes"), "Bps"),
    "Partitions": (PARTITIONS, "none"),
    "Skew": (SKEW, "suffix:x"),
    _SHARE: (_by_topic("share_lower_bound", "keys"), "percentunit"),
    "Read": (READ, "percentunit"),
}


def cluster() -> dashboard.Dashboard:
    panels = [
        figure("Topics watched", "Topics that the streams read.", f"count({PARTITIONS})", "none"),
        figure(
            "Least read",
            "The smallest share of a topic's records that was read.",
            f"min({READ})",
            "percentunit",
        ),
        *trust(),
        _topics(),
        graph(
            "Hottest keys",
            "The lower confidence bound on the share of a topic's hottest key.",
            f"topk(10, {HOTTEST})",
            "percentunit",
            legend="{{topic}} {{key}}",
        ),
        graph(
            "Most skewed topics",
            "The busiest partition against a fair share, from offsets.",
            f"topk(10, {SKEW})",
            "suffix:x",
            legend="{{topic}}",
        ),
    ]
    built = board("Cluster", "Every topic, ranked by hot keys and skew. Needs config/cluster.yaml.")
    for panel in panels:
        built.with_panel(panel)
    return built


def _topics() -> table.Panel:
    refs = dict(zip("ABCDEF", _COLUMNS, strict=True))
    columns = {
        "excludeByName": {"Time": True},
        "renameByName": {f"Value #{ref}": name for ref, name in refs.items()},
    }
    panel = (
        table.Panel()
        .title("Topics")
        .description("Records and skew come from offsets. Bytes and keys come from the share read.")
        .datasource(SOURCE)
        .targets(
            [
                query(_COLUMNS[name][0], ref).instant().format(PromQueryFormat.TABLE)
                for ref, name in refs.items()
            ]
        )
        .with_transformation(DataTransformerConfig("merge", options={}))
        .with_transformation(DataTransformerConfig("organize", options=columns))
        .sort_by([common.TableSortByFieldState().display_name(_SHARE).desc(True)])
        .filterable(True)
        .span(24)
        .height(14)
    )
    for name, (_, unit) in _COLUMNS.items():
        panel.override_by_name(name, [DynamicConfigValue("unit", unit)])
    return panel
