import pytest

from services.classification.toolbox.spreadsheet import read_sheet
from shared.errors import InputError


@pytest.fixture
def read(tmp_path):
    def examples(text, saved_as="utf-8", identifier=None, categorical=(), **options):
        path = tmp_path / "cases.csv"
        path.write_bytes(text.encode(saved_as))
        return read_sheet(path, "label", **options).training_examples("label", identifier, [], categorical)

    return examples


@pytest.mark.parametrize(
    "text",
    [
        "size,side,label\n1.5,left,é\n-2,left,b\n",
        "\ufeffsize;side;label\r\n1,5;left;é\r\n-2;left;b\r\n;;\r\n",
        "sep=;\nsize;side;label\n1.5;left;é\n-2;left;b",
        'size,side,label\r"1,5",left,é\r\N{MINUS SIGN}2,left,b\r',
        "Regions,,\n,,\nsize,side,Label\n1.5E+00, left ,e\u0301\n\nsize,side,Label\n-2,Left,b\n",
        "size\tside\tlabel\t\n1.5\tleft\té\t\n-2\tleft\tb\t\n",
        "Labelled regions, May\nsize;side;label\n1,5;left;é\n-2;left;b\n",
        "Labelled regions; May,,\nsize,side,label\n1.5,left,é\n-2,left,b\n",
        ",size,side,label\n0,1.5,left,é\n1,-2,left,b\n",
    ],
)
def test_the_ways_of_saving_one_table_read_alike(read, text):
    examples = read(text)
    assert {name: column.tolist() for name, column in examples.columns.items()} == {
        "size": [1.5, -2],
        "side": ["left", "left"],
    }
    assert examples.labels == ["é", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("size,label\n1,a\n,b\n", "line 3, column 'size'.*missing"),
        ("size,label\n1,a\n2,#N/A\n", "line 3, column 'label'.*missing"),
        ("size,label\n1,a\n2 mm,b\n", "line 3.*'2 mm' is no plain number"),
        ("size,label\n1 mm,a\n2 mm,b\n", "line 2.*'1 mm' is no plain number"),
        ("size,label\n10%,a\n20%,b\n", "line 2.*no plain number"),
        ("size,label\n1e999,a\n2,b\n", "line 2.*no plain number"),
        ("size;label\n1.234;a\n2;b\n", "line 2.*--decimal"),
        ('size,label\n"1,234",a\n2,b\n', "line 2.*--decimal"),
        ("size;label\n1,5;a\n2.5;b\n", "line 3.*decimal comma"),
        ("size,label\n1,5,a\n", "line 2: 3 cells where the header has 2"),
        ('size,label\n1,"a\n2,b\n', "not valid CSV"),
        ("size,size,label\n1,2,a\n", "one column named 'size', and has 2"),
        ("name,label\nann,a\nbo,b\ncy,a\n", "--id or --ignore"),
        ("size,kind\n1,a\n", "no column named 'label'"),
        ("size,label\n", "no rows"),
        ("label\na\n", "no column to learn from"),
    ],
)
def test_doubtful_tables_are_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_options_settle_what_is_in_doubt(read):
    assert read("size;label\n1,234;a\n", decimal="comma").columns["size"].tolist() == [1.234]
    assert read("tooth,label\n11,a\n", categorical=["Tooth"]).categories == {"tooth": ["11"]}
    assert read("case,size,label\n007,1,a\n", identifier="case").names == ["007"]
    assert read("size,label\n1,é\n", "cp1252", encoding="cp1252").labels == ["é"]
    with pytest.raises(InputError, match="--encoding"):
        read("size,label\n1,é\n", "cp1252")


@pytest.mark.parametrize(("heading", "delimiter"), [("dose (mg; oral)", ","), ("dose, mg", ";"), ("dose, mg", "|")])
def test_a_heading_may_hold_another_delimiter(read, heading, delimiter):
    assert list(read(f"{heading}{delimiter}label\n1{delimiter}a\n2{delimiter}b\n").columns) == [heading]
