"""Files of CSV and JSON give the same records however they were saved."""

import json

import pytest

from consumer.cli.files import InputFile
from consumer.records import MAX_RECORD_BYTES
from consumer.runtime import UsageError
from tests.support.rig.commands import run_command


@pytest.fixture
def scan(tmp_path):
    def run(*texts, flags=("--format", "csv", "--field", 'value["user name"]')):
        names = [f"{number}.txt" for number in range(len(texts))]
        for name, text in zip(names, texts, strict=True):
            (tmp_path / name).write_bytes(text.encode())
        done = run_command(["scan", "--json", "--top", "9", *flags, *names], tmp_path)
        return done.returncode, done.stdout and json.loads(done.stdout), done.stderr

    return run


def counts(document):
    [result] = [each for each in document["results"] if each["sketch"] == "top"]
    return {item["key"]: item["estimate"] for item in result["top"]}


@pytest.mark.parametrize(
    "text",
    [
        'user name,ms\nann,1.5\n"bo",2\nann,3',
        "\ufeffuser name;ms\r\nann;1,5\r\n;\r\n\r\nbo;2\r\nann;3,0\r\n",
        "sep=|\nms|user name\n1.5|ann\n2|bo\n3|ann\n",
        'Logins, by user\n\n"user name"\t ms \nann\t1.5\nbo\t2\nann\t3\n',
        'Logins;;\n;;\nuser name;note;ms\nann;"a\n\nb; ""c""";1,5\nbo;;2\nann;;3\n',
        ",user name,ms\n0,ann,1.5\n1,bo,2\n,user name,ms\n0,ann,3\n",
        'user name, ms\nann, 1.5\n "bo", "2"\nann, 3\n',
    ],
)
def test_csv_as_it_is_saved(scan, text):
    flags = ("--format", "csv", "--field", 'value["user name"]', "--weight", "value.ms")
    status, document, err = scan(text, flags=flags)
    assert (status, err, document["records"]) == (0, "", 3)
    assert counts(document) == {"ann": 4.5, "bo": 2}


@pytest.mark.parametrize(
    ("cells", "doubtful"), [("15.000 62,5", "15.000"), ("1,250 7", "1,250"), ("1,250 0,125", None)]
)
def test_a_mark_that_may_separate_thousands_is_named(scan, cells, doubtful):
    *_, err = scan("user name;ms\n" + "".join(f"ann;{cell}\n" for cell in cells.split()))
    assert err.partition(" is read as")[0] == (f"0.txt: {doubtful}" if doubtful else "")


def test_a_header_may_repeat_a_name_that_no_field_uses(scan):
    _, document, _ = scan("a,b,b\nx,1,2\n", flags=("--format", "csv", "--field", "value"))
    assert counts(document) == {'{"a":"x","b":"1"}': 1}


def test_each_file_has_its_own_header(scan):
    _, document, _ = scan("user name,a\nann,1\n", "a;b;user name\n1;2;ann\n")
    assert counts(document) == {"ann": 2}


def test_an_unclosed_quote_costs_one_line(scan):
    _, document, err = scan('user name,a\nann,"x\ny"\n"bo,1\nann,1\ncy,"p\nq"\nann,"\nann,2\ndi\n')
    assert counts(document) == {"ann": 3, "cy": 1}
    assert "0.txt:4: the line has an unclosed quote" in err
    skipped = {each["reason"]: each["count"] for each in document["skipped"]}
    assert skipped == {"malformed": 2, "wrong_width": 1}


def test_columns_stand_in_for_a_header(scan):
    flags = ("--format", "csv", "--columns", "id,user", "--field", "value.user")
    assert counts(scan("1,ann\n2,ann\n", "user,id\nann,3\n", flags=flags)[1]) == {"ann": 3}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("User name,a\nann,1\n", 'Did you mean "User name"'),
        ("ann,1\nbo,2\n", "If it has no header"),
        ("user name,user name\na,b\n", "twice"),
    ],
)
def test_a_header_that_cannot_be_used(scan, text, words):
    status, _, err = scan(text)
    assert status == 2
    assert words in err


def values_of(tmp_path, text, is_csv=False):
    (tmp_path / "it").write_bytes(text.encode())
    file = InputFile(str(tmp_path / "it"))
    header = file.csv_header() if is_csv else None
    return [value for batch in file.values("t", header) for value in batch.values]


def test_line_breaks_in_cells_throughout_a_long_file(tmp_path):
    rows = [f'{number},"a\n{"b" * 50}\nc"' for number in range(10_000)]
    assert values_of(tmp_path, "\n".join(["n,text", *rows]), True) == list(map(str.encode, rows))


RECORDS = [{"n": n, "text": 'é},{"\\ ' * (n % 9), "list": [{"n": 1.5}, {}]} for n in range(6000)]


@pytest.mark.parametrize(
    "write",
    [
        lambda records: json.dumps(records, ensure_ascii=False),
        lambda records: "\ufeff" + json.dumps(records, indent=2).replace("\n", "\r\n"),
        lambda records: "\n".join(json.dumps(each, indent="\t") for each in records),
        lambda records: "".join(map(json.dumps, records)),
        lambda records: "[" + ",\n".join(map(json.dumps, records)) + "]\n",
    ],
)
@pytest.mark.parametrize("count", [1, 2, len(RECORDS)])
def test_a_json_document_gives_its_records(tmp_path, write, count):
    assert list(map(json.loads, values_of(tmp_path, write(RECORDS[:count])))) == RECORDS[:count]


@pytest.mark.parametrize(
    ("text", "values"),
    [("[]", []), ("[[1, 2], [], 3]", [b"[1, 2]", b"[]", b"3"]), ("[\n1]\n[\n2]", [b"1", b"2"])],
)
def test_only_the_outer_array_is_taken_apart(tmp_path, text, values):
    assert values_of(tmp_path, text) == values


def test_an_empty_csv_file_has_no_records(scan):
    status, document, _ = scan("")
    assert (status, document["records"]) == (0, 0)


@pytest.mark.parametrize(
    "text", ['[{"a": 1}]\n[{"a": 2}]', '{"a":\n{"a": 1}\n{"a": 2}', "[main] up\n[main] down"]
)
def test_lines_stay_lines(tmp_path, text):
    assert values_of(tmp_path, text) == text.encode().splitlines()


@pytest.mark.parametrize("damage", ['"bo', '"bo",,', '["bo"', '{"a": "bo"'])
def test_a_damaged_object_costs_only_itself(scan, damage):
    users = [
        {"user": name, "tags": [{"user": "x"}, {"user": "y"}]} for name in ("ann", "bo", "ann")
    ]
    text = json.dumps(users, indent=2).replace('"bo"', damage)
    _, document, err = scan(text, flags=("--field", "value.user"))
    assert (counts(document), document["records"]) == ({"ann": 2}, 3)
    assert "0.txt:13: " in err


def test_a_json_value_past_the_limit_is_refused(tmp_path):
    with pytest.raises(UsageError, match="over 16 MiB"):
        values_of(tmp_path, '{\n"a": "' + "x" * 2 * MAX_RECORD_BYTES + '"}')
