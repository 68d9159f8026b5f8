"""Tables as people save them. Expected values are written out, not taken from the reader."""

import datetime
import gzip
import zipfile

import numpy as np
import pyarrow as pa
import pytest

import gdeep
from gdeep import InputError

read, predict = gdeep.datasets.read, gdeep.datasets.predict

CLEAN = """id,price,day,city,kind
1,1234.5,2024-01-31,Zürich,cat
2,20,2024-02-01,Oslo,dog
3,,2024-02-02,Oslo,cat
4,-0.25,2024-03-01,Zürich,dog
"""
# The gap takes the median. Days are as a spreadsheet counts them. Then come Oslo and Zürich.
X = [[1234.5, 45322, 0, 1], [20, 45323, 1, 0], [20, 45324, 1, 0], [-0.25, 45352, 0, 1]]
ROWS = [line.split(",") for line in CLEAN.splitlines()]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def with_dates(layout):
    days = [datetime.date.fromisoformat(row[2]).strftime(layout) for row in ROWS[1:]]
    rows = [[*row[:2], f'"{day}"', *row[3:]] for row, day in zip(ROWS[1:], days, strict=True)]
    return "\n".join(map(",".join, [ROWS[0], *rows]))


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234,5", "1.234,5"),
    "thousands spaces": SEMICOLONS.replace("1234,5", "1\xa0234,5"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "-$0.25"),
    "percent": CLEAN.replace("-0.25", "-25%"),
    "title": 'Pets,,,,\n"by kind,\nin 2024"\n\nExported,today\n' + CLEAN,
    "comments": "# a note\n" * 20 + CLEAN,
    "Excel's hint": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n2,", "\n\n  \n,,,,\n2,") + "\n\n,,,,\n",
    "blank units": CLEAN.replace("\n1,", "\n,-,,,\n1,"),
    "totals": CLEAN + "Total,1254.25,,,\n",
    "spaces": CLEAN.replace(",", ", "),
    "quotes": "\n".join(",".join(f'"{cell}"' for cell in row) for row in ROWS),
    "last separator": CLEAN.replace("\n", ",\n"),
    "row numbers": "\n".join(f"{i or ''},{','.join(row)}" for i, row in enumerate(ROWS)),
    "letter case": CLEAN.replace("price,day,city,kind", "PRICE,Day ,CITY,Kind").replace(
        "Oslo,cat", "OSLO,Cat."
    ),
    "separate accent": CLEAN.replace("ü", "u\u0308", 1),
    "line break in a cell": CLEAN.replace("Oslo,dog", '"Oslo\n",dog'),
    **{f"missing as {word}": CLEAN.replace("3,,", f"3,{word},") for word in ("NA", "?", "-", " ")},
    **{f: with_dates(f) for f in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y")},
}


@pytest.fixture
def table(tmp_path):
    def write(text, name="pets.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def assert_is_clean(data):
    np.testing.assert_array_equal(data.x, X)
    assert data.y.tolist() == [0, 1, 0, 1]
    assert data.schema["classes"] == ["cat", "dog"]


@pytest.fixture
def model(table):
    """It answers "dog" just where the price is below 100 and the city is not Oslo."""
    layers = [gdeep.Dense(2), gdeep.Softmax()]
    model = gdeep.Sequential(layers, 4)
    model.set_weights([np.array([[1, 0], [0, 0], [1000, 0], [0, 0]]), np.array([0, 100])])
    model.metadata["schema"] = read(table(CLEAN, "first.csv"), "kind").schema
    return model


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(table, model, text):
    assert_is_clean(read(table(text), "kind"))
    assert_is_clean(read(table(text), model=model))
    assert predict(model, table(text)).answers == ["cat", "cat", "cat", "dog"]


def test_other_formats_read_like_the_csv(table, tmp_path):
    pd = pytest.importorskip("pandas")
    frame = pd.read_csv(table(CLEAN), parse_dates=["day"])
    frame.set_axis([7, 3, 9, 1]).to_parquet(tmp_path / "pets.parquet")
    (tmp_path / "pets.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    typed = frame.astype({"city": "category", "price": "Float64", "kind": object})
    for source in (frame, typed, pa.table(frame), frame.astype(str), frame.to_dict("list")):
        assert_is_clean(read(source, "kind"))
    for name in ("pets.parquet", "pets.csv.gz"):
        assert_is_clean(read(tmp_path / name, "kind"))
    assert_is_clean(read(table(CLEAN, encoding="utf-16"), "kind", encoding="utf-16"))
    assert_is_clean(read(table(CLEAN, encoding="cp1252"), "kind", encoding="cp1252"))


@pytest.fixture
def workbook(tmp_path):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Read me", "first"])
    sheet = book.create_sheet("data")
    for row in (["Pets"], [], [None, *ROWS[0]]):
        sheet.append(row)
    for number, price, day, *words in ROWS[1:]:
        day = datetime.date.fromisoformat(day)
        sheet.append([None, int(number), float(price) if price else None, day, *words])
    return book, sheet, tmp_path / "pets.xlsx"


def test_a_workbook_is_read_from_the_sheet_that_has_the_label(workbook):
    book, sheet, path = workbook
    sheet["C4"] = "1.234,5"
    book.save(path)
    assert_is_clean(read(path, "kind"))
    with pytest.raises(InputError, match="no sheet 'dat'; it has 'Sheet', 'data'"):
        read(path, "kind", sheet="dat")
    sheet["C5"] = "twenty"
    book.save(path)
    with pytest.raises(InputError, match="row 5, column 'price': 'twenty' is not a number"):
        read(path, "kind")


def test_a_stray_cell_far_away_is_refused_before_the_sheet_is_allocated(workbook):
    book, sheet, path = workbook
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data.replace(sheet.dimensions.encode(), b"A1:XFD1048576"))
    with pytest.raises(InputError, match="over the limit of 8 GiB"):
        read(path, "kind")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "T\n\n" + CLEAN.replace("\n2,20", "\n\n \n2,2O"),
            "row 7, column 'price': '2O' is not a n",
        ),
        (CLEAN.replace(",20,", ",inf,"), "row 3, column 'price': inf is not finite"),
        (CLEAN.replace("2024-02-02", "soon"), "row 4, column 'day': 'soon' is not a date"),
        (CLEAN.replace("2024-02-02", "2024-02-30"), "row 4, column 'day'.* is not a date"),
        (CLEAN.replace("Oslo,dog", "Oslo, Norway,dog"), "row 3: expected 5 cells but got 6"),
        (CLEAN.replace("id,", ""), "4 names in its header but 5 cells"),
        (CLEAN.replace("city", "price"), r"2 columns named 'price' \(numbers 2, 4\)"),
        (CLEAN.replace("kind", "type"), "no column 'kind'; its columns are 'id', 'price'"),
        (CLEAN.replace("dog", "cat"), "two or more classes but has 'cat'"),
        (CLEAN.replace("1234.5", "$1").replace(",20,", ",€2,"), "'€2' is not a number"),
        ("a;kind\n1.234;x\n12;y\n", "row 2, column 'a': '1.234' could .* --decimal"),
        ("a,kind\n01/02/2024,x\n03/04/2024,y\n", "row 2, column 'a'.* --date-order"),
        ("id,kind\n1,x\n2,y\n", r"no column to learn from.*'id' \(an identifier\)"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "is empty"),
    ],
)
def test_what_cannot_be_read_is_named(table, text, message):
    with pytest.raises(InputError, match=message):
        read(table(text), "kind")


@pytest.mark.parametrize("rows_before", [0, 20_000])
def test_another_encoding_is_named_wherever_it_shows(table, rows_before):
    text = "a,city,kind\n" + "1,Oslo,x\n2,Rome,y\n" * rows_before + "3,Zürich,x\n"
    with pytest.raises(InputError, match=r"not utf-8 text.*--encoding cp1252"):
        read(table(text, encoding="cp1252"), "kind")


@pytest.mark.parametrize("rows_after", [5, 200_000])
@pytest.mark.parametrize("row", ['1,"x,p', '1,x,"p'])
def test_an_open_quote_swallows_no_rows(table, row, rows_after):
    rows = "1,x,p\n2,z,q\n"
    with pytest.raises(InputError, match="quote"):
        read(table(f"a,b,y\n{rows * 9000}{row}\n{rows * rows_after}"))


def test_options_settle_what_is_ambiguous(table):
    path = table("a;b;kind\n1.234;01/02/2024;x\n12;03/04/2024;y\n")
    assert read(path, "kind", decimal=",", date_order="dmy").x[0].tolist() == [1234, 45323]
    assert read(path, "kind", decimal=".", date_order="mdy").x[0].tolist() == [1.234, 45293]


def test_a_long_file_is_read_in_order_and_its_last_row_is_named(table):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=60_000).round(9), rng.integers(0, 3, 60_000)
    lines = [f'{x},"{"rgb"[i]}\n",{"yes" if x > 0 else "no"}' for x, i in zip(a, b, strict=True)]
    lines[50_000] = ",r,no"
    a[50_000], b[50_000] = 0, 0
    data = read(table("\n".join(["a,b,kind", *lines])), "kind")
    np.testing.assert_array_equal(np.delete(data.x[:, 0], 50_000), np.delete(a, 50_000))
    assert abs(data.x[50_000, 0]) < 0.1
    np.testing.assert_array_equal(data.x[:, 1:], np.eye(3)[2 - b])
    np.testing.assert_array_equal(data.y, a > 0)
    with pytest.raises(InputError, match="row 60002, column 'a': 'x1'"):
        read(table("\n".join(["a,b,kind", *lines, "x1,r,no"])), "kind")


def test_each_column_gets_the_type_that_suits_it(table, caplog):
    columns = {
        "n": range(1, 61),
        "CustomerId": range(9000, 8940, -1),
        "store_id": [7, 12, 30] * 20,
        "name": [f"Person {i}" for i in range(60)],
        "ticket": [f"PC {i}" if i % 5 < 2 else 1000 + i for i in range(60)],
        "zip": ["00501", "10115"] * 30,
        "children": [0, 1, 2, "3+"] * 15,
        "region": ["NA", "EU"] * 30,
        "year": range(1960, 2020),
        "nothing": [""] * 60,
        "kind": ["a", "b"] * 30,
    }
    rows = [columns, *zip(*columns.values(), strict=True)]
    path = table("\n".join(",".join(map(str, row)) for row in rows))
    found = {c["name"]: c.get("values") for c in read(path, "kind").schema["columns"]}
    assert found == {
        "year": None,
        "store_id": ["7", "12", "30"],
        "zip": ["00501", "10115"],
        "children": ["0", "1", "2", "3+"],
        "region": ["EU", "NA"],
    }
    assert "'n', 'CustomerId' (an identifier); 'name', 'ticket' (text that" in caplog.text
    schema = read(path, "kind", numeric=["n", "zip"], categorical="year", ignore="REGION").schema
    types = {column["name"]: column["type"] for column in schema["columns"]}
    assert (types["n"], types["zip"], types["year"]) == ("number", "number", "category")
    assert "region" not in types


def test_a_column_keeps_its_commonest_categories(caplog):
    cities = [f"c{i}" for i in range(150) for _ in range(3 if i >= 50 else 2)]
    data = read({"city": cities, "y": [0, 1] * 200})
    assert {*data.schema["columns"][0]["values"]} == {f"c{i}" for i in range(50, 150)}
    assert data.x.sum(axis=1).tolist() == [0] * 100 + [1] * 300
    assert "100 rows with a rare category" in caplog.text


@pytest.mark.parametrize(
    ("labels", "options", "classes", "y"),
    [
        ("3 1 2 " * 3, {}, ["1", "2", "3"], [2, 0, 1]),
        ("1 -1 1.0 " * 3, {}, ["-1", "1"], [1, 0, 1]),
        ("10 9 10 " * 3, {}, ["9", "10"], [1, 0, 1]),
        ("007 010 007 " * 3, {}, ["007", "010"], [0, 1, 0]),
        ("None Mild None " * 3, {}, ["Mild", "None"], [1, 0, 1]),
        ("a A a " * 3, {"match_case": True}, ["A", "a"], [1, 0, 1]),
        ("3 1 2 " * 3, {"task": "regression"}, None, [3, 1, 2]),
        ("0.5 1 2 " * 3, {}, None, [0.5, 1, 2]),
        ("151 75 141 206 135 97", {}, None, [151, 75, 141]),
    ],
)
def test_labels_are_classes_or_amounts(table, labels, options, classes, y):
    data = read(table("a,t\n" + "".join(f"0.5,{t}\n" for t in labels.split())), "t", **options)
    assert data.schema["classes"] == classes
    assert data.y[:3].tolist() == y


def test_gaps_are_counted(table, caplog):
    data = read(table(CLEAN + "5,7,2024-03-02,Oslo,\n6,20,2024-03-02,,NA\n7,20,,,cat\n"), "kind")
    assert data.y.tolist() == [0, 1, 0, 1, 0]
    assert data.x[-1].tolist() == [20, 45323.5, 1, 0, 0]
    assert "left out 2 rows with no label: 6, 7" in caplog.text
    assert (
        "filled 2 missing values with the column's median: 1 in 'price', 1 in 'day'" in caplog.text
    )
    assert "'city' has 1 missing value" in caplog.text


def test_a_file_without_a_header_loses_no_row(table):
    data = read(table("5.1,3.5,a\n4.9,3,b\n4.7,3.2,a\n"), "column3")
    assert data.x.tolist() == [[5.1, 3.5], [4.9, 3], [4.7, 3.2]]


@pytest.mark.parametrize("last", [255, 256, 0.5])
def test_pixel_columns_become_pictures(table, last):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 16, 20, 1)).astype(float)
    pixels[-1, -1, -1] = last
    rows = [["label", *range(320)], *([i % 2, *p.ravel()] for i, p in enumerate(pixels))]
    path = table("\n".join(",".join(map(str, row)) for row in rows))
    data = read(path, image_shape=(16, 20))
    np.testing.assert_array_equal(data.x, pixels)
    assert (data.x.dtype == np.uint8) == (last == 255)
    with pytest.raises(InputError, match=r"need 784 pixel columns but .* has 320"):
        read(path, image_shape=(28, 28))


def test_prediction_goes_by_names(table, model, tmp_path, caplog):
    gdeep.save(model, tmp_path / "model.pkl")
    model = gdeep.load(tmp_path / "model.pkl")
    new = "CITY,note,day,Price\nLima,x,45322,\n\noslo,y,45322,5\n"
    answer = predict(model, table(new))
    assert (answer.answers, answer.places) == (["dog", "cat"], [2, 4])
    assert (
        "'city' has 1 row with a new category, read as none of the known ones: 'Lima'"
        in caplog.text
    )
    one = predict(model, {"price": 101, "city": "Zürich", "day": datetime.date(2024, 1, 1)})
    np.testing.assert_allclose(one.probabilities, [[1 / (1 + np.e**-1), 1 / (1 + np.e)]], 1e-6)
    with pytest.raises(InputError, match="no column 'price', 'city'"):
        predict(model, {"day": ["2024-01-01"]})
    with pytest.raises(InputError, match="row 3, column 'kind': 'cow' is not one of the model's"):
        read(table(CLEAN.replace("dog", "cow")), model=model)


def test_of_two_names_that_differ_in_case_neither_stands_in_for_the_other():
    model = gdeep.Sequential([gdeep.Dense(1)], 2)
    model.set_weights([np.array([[1], [10]]), np.zeros(1)])
    model.metadata["schema"] = read({"a": [1, 5], "A": [3, 2], "y": [0.5, 1]}).schema
    assert predict(model, {"A": [2], "a": [1]}).answers == [21]
    with pytest.raises(InputError, match="no column 'A'"):
        predict(model, {"a": [1]})


def test_more_data_read_by_the_model_can_train_it(table, model):
    more = read(table("kind,city,day,price\ndog,Lima,2024-01-31,3\n"), model=model)
    assert (more.x.tolist(), more.y.tolist()) == ([[3, 45322, 0, 0]], [1])
    gdeep.Trainer(model, gdeep.SGD(1e-9)).fit(more, progress=False)


def test_long_codes_and_times_of_day_keep_their_identity(table, caplog):
    a, b = "12345678901234567890", "12345678901234567891"
    rows = f"card,at,y\n{a},09:30,{b}\n{b},11:00,{a}\n{a},11:00,{b}\n{b},09:30,{a}\n"
    data = read(table(rows), task="classification", categorical="card")
    assert data.x.tolist() == [[1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 0, 1], [0, 1, 1, 0]]
    assert (data.schema["classes"], data.y.tolist()) == ([a, b], [1, 0, 1, 0])
    model = gdeep.Sequential([gdeep.Dense(2)], 4)
    model.metadata["schema"] = data.schema
    more = read({"card": b, "at": "9:30", "y": a}, model=model)
    assert (more.x.tolist(), caplog.messages) == ([[0, 1, 1, 0]], [])


def test_one_row_of_a_data_frame(table, model):
    frame = pytest.importorskip("pandas").read_csv(table(CLEAN))
    assert predict(model, frame.iloc[3]).answers == ["dog"]


def test_a_column_of_uuids_does_not_spoil_a_parquet_file(tmp_path):
    from pyarrow import parquet

    keys = pa.array([bytes([200 + i]) * 16 for i in range(2)], pa.binary(16))
    columns = {"key": keys, "a": [1.5, 4], "y": ["p", "q"]}
    if hasattr(pa, "uuid"):
        columns["id"] = keys.cast(pa.uuid())
    parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet").x.tolist() == [[1.5], [4]]
