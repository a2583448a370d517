import gzip
import lzma
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from fleetveil import limits
from fleetveil.engine.plan import Plan
from fleetveil.errors import InputError
from fleetveil.files import content_digest, decode
from fleetveil.tasks.data import formats, numbers
from fleetveil.tasks.supervised.table import Table

PLAIN = "car,speed,rpm,label\na,0.5,1200,café\na,,1300.25,bad\nb,-12.75,900,bad\nb,3,NA,café\n"
VALUES = [[0.5, 1200], [np.nan, 1300.25], [-12.75, 900], [3, np.nan]]
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")


def read(tmp_path, content, name="log.csv", **settings):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Table(**{"data": str(tmp_path / name), "client": "car"} | settings).read()


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
        "sep=;\n" + EUROPEAN.replace("1200", "1.200").replace("1300", "1 300"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        ("Exported, 31 January\n\n" + PLAIN + ",,,\n\n").encode("utf-8-sig"),
        PLAIN.replace("1200", '"1,200"').replace("-", "−").replace(",", ", ").replace('"1, 2', '"1,2'),
        PLAIN.replace("label", " Label ").replace("3,NA,café", "3,#N/A,Café ").replace("\n", "\r"),
        PLAIN.replace("b,-", "car,speed,rpm,label\nb,-").replace("\n", ",\n"),
        "".join(f"{at - 1 if at else ''},{line}\n" for at, line in enumerate(PLAIN.splitlines())),
        EUROPEAN.replace("1300,25", "1.30025E+03").replace("900", "９００").replace("-12,75", "12,75-"),
        gzip.compress(PLAIN.encode()),
        PLAIN.replace("café", ' "café" ').replace("bad\n", "bad,,\n") + "\x1a",
        pd.read_csv(pd.io.common.StringIO(PLAIN)).set_axis([5, 9, 2, 1]).to_parquet(),
    ],
    ids=range(13),
)
def test_a_table_as_people_save_it(tmp_path, content):
    table = read(tmp_path, content)
    np.testing.assert_array_equal(table.features, VALUES)
    assert (table.labels.tolist(), table.owners.tolist()) == ([1, 0, 0, 1], [0, 0, 1, 1])
    assert (table.feature_names, table.classes, table.clients) == (
        ["speed", "rpm"],
        ["bad", "café"],
        ["a", "b"],
    )


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (PLAIN.replace("900", "9OO"), {}, "line 4, has '9OO' in the column rpm"),
        (PLAIN.replace("900", '"900,5"'), {}, "line 4, has '900,5'"),
        (PLAIN.replace("900", "900,5"), {}, "line 4, has more cells than its header"),
        (PLAIN.replace("0.5,1200,café", '0.5,1200,"ca\nfé"').replace("900", "9OO"), {}, "line 5, has '9OO'"),
        ("A title\n\n" + PLAIN.replace("b,-12.75,900", "\n# A comment\nb,1,9OO"), {}, "line 8, has '9OO'"),
        (PLAIN.replace("900", "1e99"), {}, "line 4, has an infinite rpm"),
        (
            "car;x;label\na;1.234;y\na;2;n\n",
            {},
            "line 2, the x 1.234 may have a decimal mark or a thousands mark",
        ),
        (PLAIN, {"label": "lable"}, "has no column lable. Did you mean label?"),
        (PLAIN, {"ignore": ["rmp"]}, "task.ignore: "),
        (PLAIN.replace("rpm", "Speed"), {}, "two columns called speed"),
        (PLAIN.replace("café", "bad"), {}, "every row has the label bad"),
        (PLAIN, {"ignore": ["speed", "rpm"]}, "no column of numbers"),
        (PLAIN, {"time": "speed"}, "line 3, has '', which is neither a number nor a time"),
        ("", {}, "has no row with a label"),
        (b"PK\x03\x04", {}, "Save the table as CSV"),
        (
            PLAIN.replace("a,0.5", '"a,0.5').replace("b,3", 'b",3'),
            {},
            "line 2, has more cells than its header, or a quote",
        ),
        (b"PAR1 cut short", {}, "is damaged"),
    ],
)
def test_a_wrong_table_is_named_with_its_line(tmp_path, content, settings, message):
    with pytest.raises(InputError) as error:
        read(tmp_path, content, **settings)
    assert message in str(error.value) and "log.csv" in str(error.value)


def test_a_quote_that_never_closes_is_named_in_a_long_file(tmp_path):
    with pytest.raises(InputError, match="line 6, has more cells than its header, or a quote"):
        read(tmp_path, PLAIN + 'a,"1' + f"a,1,2,{'x' * 1000}\n" * 13_000)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("word", ["Zürich", "5€", "°C", "é"])
def test_a_short_file_keeps_its_letters(tmp_path, encoding, word):
    assert decode(word.encode(encoding)) == word
    assert word in read(tmp_path, f"car,x,label\na,1,{word}\nb,2,bad\n".encode(encoding)).classes


def log_of(labels, rows=60):
    lines = [f"car_{at % 2},{at * 1.37:.3f},{800 + at},{labels[at % len(labels)]}\n" for at in range(rows)]
    return "car,speed,rpm,label\n" + "".join(lines)


@pytest.mark.parametrize("rows", [60, 3000])
@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1252", ["hyvä", "jää", "pää"]),
        ("cp1252", ["agréé", "créé"]),
        ("cp1252", ["à droite", "à gauche"]),
        ("cp1252", ["£5", "€6"]),
    ],
)
def test_a_windows_code_page_is_recognised_and_named(tmp_path, encoding, labels, rows):
    table = read(tmp_path, log_of(labels, rows).encode(encoding))
    assert table.classes == labels
    assert f"is read as {encoding}. If its letters look wrong, set task.encoding." in table.notes[0]
    assert table.fingerprint == content_digest([tmp_path / "log.csv"])
    as_utf_8 = read(tmp_path, log_of(labels, rows), "utf.csv")
    assert as_utf_8.classes == labels
    assert not any("encoding" in note for note in as_utf_8.notes)


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1251", ["асфальт", "грунт"]),
        ("cp1253", ["βρεγμένο", "στεγνό"]),
        ("cp932", ["でこぼこ", "なめらか"]),
    ],
)
def test_another_script_is_guessed_named_and_keyed(tmp_path, encoding, labels):
    guessed = read(tmp_path, log_of(labels).encode(encoding))
    assert guessed.classes == labels
    assert f"is read as {encoding}." in guessed.notes[0]
    # Samples of these bytes may be stored under their plain digest, with garbled labels.
    assert guessed.fingerprint != content_digest([tmp_path / "log.csv"])


@pytest.mark.parametrize("last_label", ["café", "µg/m³", "m/s²"])
def test_a_western_letter_at_the_very_end_is_kept(tmp_path, last_label):
    assert last_label in read(tmp_path, f"car,x,label\na,1,bad\nb,2,{last_label}".encode("cp1252")).classes


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [("cp1250", ["dobrý", "špatně"]), ("shift_jis", ["乾燥", "凍結"]), (1251, ["да", "нет"])],
)
def test_a_named_encoding_is_used_and_keyed(tmp_path, encoding, labels):
    table = read(tmp_path, log_of(labels).encode(str(encoding)), encoding=encoding)
    assert table.classes == labels
    assert not any("encoding" in note for note in table.notes)
    path = str(tmp_path / "log.csv")
    assert Table(data=path, encoding=encoding).data_key() != Table(data=path, encoding="latin-1").data_key()
    assert "encoding" not in Table(data=path).key()


def read_folder(folder, files, **settings):
    """Return the table of a folder with a file for each pair of an encoding and labels."""
    for number, (encoding, labels) in enumerate(files):
        (folder / f"{number}.csv").write_bytes(log_of(labels).encode(encoding))
    return Table(data=str(folder), **settings).read()


def test_a_folder_whose_files_are_guessed_differently_asks_for_the_encoding(tmp_path):
    labels = ["干燥", "潮湿", "结冰", "雨", "雪"]
    files = [("gbk", labels), *(("gbk", [label]) for label in labels)]
    with pytest.raises(InputError, match=r"task\.encoding: 0\.csv looks like .* could count as two"):
        read_folder(tmp_path, files)
    assert read_folder(tmp_path, files, encoding="gbk").classes == sorted(labels)


def test_a_guess_that_garbles_a_label_of_a_utf_8_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"task\.encoding: 1\.csv .* misreading of 'špatně' in 0\.csv"):
        read_folder(tmp_path, [("utf-8", ["špatně", "ok"]), ("cp1250", ["špatně", "ok"])])


def test_a_folder_may_mix_utf_8_with_a_code_page_that_is_guessed_rightly(tmp_path):
    files = [("utf-8", ["jää", "špatně"]), ("cp1252", ["jää", "hyvä"]), ("ascii", ["ok"])]
    table = read_folder(tmp_path, files)
    assert table.classes == ["hyvä", "jää", "ok", "špatně"]
    assert table.fingerprint == content_digest(tmp_path.iterdir())


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_wide_text_is_read_or_asks_for_its_encoding(tmp_path, encoding, mark):
    content = (mark + PLAIN).encode(encoding)
    if "32" in encoding or not mark:
        with pytest.raises(InputError, match=rf"task\.encoding: .*{encoding}"):
            read(tmp_path, content)
    assert read(tmp_path, content, encoding=encoding).classes == ["bad", "café"]


def test_a_file_packed_with_xz_is_called_that(tmp_path):
    with pytest.raises(InputError, match=r"log\.csv\.xz is packed with xz\. Unpack it"):
        read(tmp_path, lzma.compress(PLAIN.encode()), name="log.csv.xz")


def test_a_wrong_encoding_is_named(tmp_path):
    with pytest.raises(InputError, match=r"task\.encoding: .*log\.csv is not in utf-8"):
        read(tmp_path, PLAIN.encode("cp1252"), encoding="UTF8")
    with pytest.raises(InputError, match=r"no column třída\..*set task\.encoding"):
        read(tmp_path, PLAIN.replace("label", "třída").encode("cp1250"), label="třída")
    for unknown in ("klingon", "hex"):
        with pytest.raises(InputError, match=r"task\.encoding=.* must name an encoding"):
            Plan.make("cell", ["task=table", f"task.data={tmp_path}/log.csv", f"task.encoding={unknown}"])


def test_a_stray_byte_in_a_title_does_no_harm(tmp_path):
    table = read(tmp_path, b"Z\x81rich\n" + PLAIN.encode("cp1252"))
    assert table.classes == ["bad", "café"]


def test_quoted_cells_keep_their_delimiters_and_line_breaks(tmp_path):
    table = read(tmp_path, 'car, x, y, label\na, 1, 2, "one\n7,two"\nb, 3, 4, "say, ""no"""\n')
    assert table.classes == ["one\n7,two", 'say, "no"']


def test_rows_of_any_width_stay_in_their_order(tmp_path):
    table = read(tmp_path, "car,label,x,y\na,p,1\na,q,2,20\na,p,3,30,,\na,q,4,40\na,p\n")
    np.testing.assert_array_equal(table.features.T, [[1, 2, 3, 4, np.nan], [np.nan, 20, 30, 40, np.nan]])
    assert "log.csv: 2 rows, from line 2, are short. Their last cells count as empty." in table.notes


def test_planning_reads_a_table_once_for_each_label(tmp_path, monkeypatch):
    (tmp_path / "log.csv").write_text("a,b,c,x\n0,1,0,5\n1,0,1,6\n")
    read_sheet = Mock(wraps=formats.read_sheet)
    monkeypatch.setattr(formats, "read_sheet", read_sheet)
    for label in "abcabc":
        assert Table(data=str(tmp_path / "log.csv"), label=label).shape() == (3, 2)
    assert read_sheet.call_count == 3


def test_a_column_is_judged_as_a_whole_however_it_is_sliced(tmp_path, monkeypatch):
    monkeypatch.setattr(numbers, "_ROWS_AT_ONCE", 2)
    text = "car;x;label\na;1.234;y\na;7;n\na;;y\na;;n\na;7;y\na;0,5;n\n"
    np.testing.assert_array_equal(read(tmp_path, text).features[:, 0], [1234, 7, np.nan, np.nan, 7, 0.5])
    with pytest.raises(InputError, match="line 8, has 'Off'"):
        read(tmp_path, text + "a;Off;y\n")


def test_an_ambiguous_mark_can_be_named(tmp_path):
    text = "car;x;label\na;1.234;y\na;2;n\n"
    assert [read(tmp_path, text, decimal=mark).features[0, 0] for mark in ("point", "comma")] == [1.234, 1234]


def test_a_folder_has_a_client_a_file_and_says_what_it_left_out(tmp_path):
    (tmp_path / "one.csv").write_text(
        "at,x,gear,note,label\n2026-01-02,2,N,b,y\n2026-01-01,1,D,a,n\n2026-01-03,9,D,c,\n"
    )
    (tmp_path / "two.tsv").write_text("label\tnote\tgear\tX\tat\ny\td\tD\t\t2026-01-01T08:00:00+01:00\n")
    (tmp_path / "empty.csv").write_text("at,x,gear,note,label\n")
    (tmp_path / "README.txt").write_text("Logs of two cars.")
    table = Table(data=str(tmp_path), time="at", categories=["gear"]).read()
    assert (table.clients, table.feature_names) == (["one.csv", "two.tsv"], ["x", "gear=D", "gear=N"])
    np.testing.assert_array_equal(table.features, [[1, 1, 0], [2, 0, 1], [np.nan, 1, 0]])
    told = " ".join(table.notes)
    for fact in (
        "empty.csv has no labelled row",
        "1 rows, from line 4",
        "note holds text",
        "1 of 9 cells",
        "1 of 2 clients lack",
    ):
        assert fact in told


def test_a_table_above_the_limit_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_BYTES", 20)
    with pytest.raises(InputError, match="limit of 20"):
        read(tmp_path, PLAIN)


def test_a_table_is_keyed_by_content_and_one_client_is_explained(tmp_path):
    rows = "".join(f"{at % 3},{at % 7},{at % 2}\n" for at in range(90))

    def plan(name, text, *more):
        (tmp_path / name).write_text("car id,x,label\n" + text)
        return Plan.make("cell", ["task=table", "link=ideal", f"task.data={tmp_path / name}", *more])

    cells = [
        plan(name, text, "task.client=car id").cells[0]
        for name, text in [("a,é.csv", rows), ("b.csv", rows), ("b.csv", rows[6:])]
    ]
    assert cells[0].name == cells[1].name != cells[2].name and cells[0].config["federation"]["clients"] == 3
    with pytest.raises(InputError, match=r"1 of the 2 clients needed.*task\.client"):
        plan("c.csv", rows)


def test_the_mafalda_files_load_as_published(real_data):
    table = Table(data=str(real_data("mafalda")), label="roadSurface").read()
    assert (table.features.shape, np.bincount(table.owners).tolist()) == (
        (24_957, 14),
        [7392, 4328, 8614, 4623],
    )
    assert np.bincount(table.labels).tolist() == [3249, 15_242, 6466]
    np.testing.assert_array_equal(
        table.features[0, :7], [np.nan, 0, np.nan, np.nan, np.nan, 0.0156, 25.49019623]
    )


def test_what_the_reader_assumes_is_said_and_ids_stay_apart(tmp_path):
    table = read(tmp_path, "car;label;lat;v\n#a;y;48.130;0,5\n#A;n;48.131;\nNA;n;1;1\nb;y;1\n# a comment\n")
    assert table.clients == ["#A", "#a", "b"]
    assert all(
        fact in " ".join(table.notes)
        for fact in ("48.130 is read with a thousands", "from line 5, are short")
    )
    ids = pd.DataFrame(
        {"car": pd.array([10**17 + 1, 10**17 + 2, None], "Int64"), "x": 1.0, "label": [0, 1, 1]}
    )
    assert len(read(tmp_path, ids.to_parquet()).clients) == 2
    with pytest.raises(InputError, match="Give it one role"):
        read(tmp_path, PLAIN, categories=["label"])


@pytest.mark.parametrize("odd_file", ["a.csv", "c.csv"])
def test_a_column_of_only_some_files_can_be_ignored(tmp_path, odd_file):
    (tmp_path / "b.csv").write_text("x,label\n1,y\n")
    (tmp_path / odd_file).write_text("x,Pulse,label\n1,70,n\n")
    with pytest.raises(InputError, match=r"[Pp]ulse"):
        Table(data=str(tmp_path)).read()
    assert Table(data=str(tmp_path), ignore=["pulse"]).read().feature_names == ["x"]


@pytest.mark.parametrize(("labels", "classes"), [("-12?", "12"), ("-+0", "+-0"), ("-y", "-y")])
def test_a_placeholder_is_no_class(tmp_path, labels, classes):
    table = read(tmp_path, "car,x,label\n" + "".join(f"a,1,{label}\n" for label in labels))
    assert table.classes == list(classes)
    kept_all = len(classes) == len(labels)
    assert (table.fingerprint == content_digest([tmp_path / "log.csv"])) == kept_all
    assert any("2 rows, from line 2, have '-' for a label" in note for note in table.notes) != kept_all


def test_a_duration_is_read_as_seconds(tmp_path):
    frame = pd.DataFrame({"car": "a", "wait": pd.to_timedelta(["90s", None]), "label": [0, 1]})
    np.testing.assert_array_equal(read(tmp_path, frame.to_parquet()).features, [[90], [np.nan]])


def test_per_cent_signs_on_some_numbers_only_are_noted(tmp_path):
    text = "car,load,label\na,41%,y\na,0,n\na,0.4,n\n"
    clear = read(tmp_path, text)
    assert (clear.features[:, 0].tolist(), clear.notes) == ([0.41, 0, 0.4], [])
    (tmp_path / "other.csv").write_text("car,load,label\nb,40,y\n")
    assert "and none in other.csv" in Table(data=str(tmp_path), client="car").read().notes[0]
    assert "'40' in line 5 has none" in read(tmp_path, text + "a,40,y\n").notes[0]


def test_an_unnamed_column_of_data_and_nearly_equal_clients_are_noted(tmp_path):
    table = read(tmp_path, ",car,,x,label,\n0,Van,7,1,y,\n1,van,8,2,n,\n")
    assert table.notes[:2] == [
        "log.csv: column 3 has no name and is left out. To use it, name it in the header.",
        "'Van' and 'van' count as two clients. If they are one, spell them alike.",
    ]


def test_planning_reads_each_table_once(tmp_path, monkeypatch):
    files_read = []

    def read_file(path, limit):
        files_read.append(path.name)
        return path.read_bytes()

    monkeypatch.setattr(formats, "read_file", read_file)
    rows = [f"car_{at % 2},{at},a{at % 2},b{at % 3},c{at % 4}\n" for at in range(60)]
    (tmp_path / "log.csv").write_text("car,speed,one,two,three\n" + "".join(rows))
    overrides = ["task=table", f"task.data={tmp_path / 'log.csv'}", "task.client=car", "link=ideal"]
    plan = Plan.make("cell", [*overrides, "seed=0,1", "task.label=one,two,three", "mechanism=none,ldp_fl"])
    assert len(plan.cells) == 12
    assert files_read == ["log.csv"] * 3  # The label decides which line is the header.
