import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_two_public_classes_have_the_same_name():
    places = defaultdict(list)
    for path in (*ROOT.glob("consumer/**/*.py"), *ROOT.glob("sketches/**/*.py")):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                places[node.name].append(str(path.relative_to(ROOT)))
    assert "Runner" in places
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
