import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import meshkernels as mk

CLEAN = "x,y,z,depth\n1.5,2,3,0.25\n4,5.5,6,1234.5\n7,8,-9.5,2e-3\n"
BODY = CLEAN.partition("\n")[2]
NUMBERS = [[1.5, 2, 3, 0.25], [4, 5.5, 6, 1234.5], [7, 8, -9.5, 2e-3]]


def read_observations(directory, text, **options):
    (directory / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return mk.load_readings(directory / "table.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        BODY,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.5", '"1,234.5"').replace("-9", "−9"),
        CLEAN.replace("\n", ",,\n,,,,,\n\n"),
        "Probe survey, 2 May\nOperator: 7\n\n" + CLEAN + "# end\n",
        "X [mm],Y [mm],Z [mm],Depth (µm)\n" + BODY,
        "x,y,z,depth\nmm,mm,mm,µm\n" + BODY,
        "# pos_x pos_y pos_z depth\n" + BODY.replace(",", " "),
        '"Points:0","Points:1","Points:2","depth"\n' + BODY,
        ",id,Depth,z,note,y,x\n0,11,0.25,3,ok,2,1.5\n1,12,1234.5,6,,5.5,4\n2,13,2e-3,-9.5,redo,8,7\n",
        "a,b,c,x,y,z,depth\n" + "".join(f"p,q,r,{row}\n" for row in BODY.split()),
        ("x,y,z,depth in µm\n" + BODY).encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace("2e-3", "2D-3"),
        CLEAN.replace("\n4", "\n#9.5,9,9,9\n# 9,9,9,9\n4"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "#,x,y,z,depth\n" + "".join(f"{i},{row}\n" for i, row in enumerate(BODY.split())),
        "site,x,y,z,depth\n" + "".join(f"#{i},{row}\n" for i, row in enumerate(BODY.split())),
    ],
)
def test_export_variants_give_the_same_table(tmp_path, text):
    table = read_observations(tmp_path, text)
    assert np.column_stack([table.points, table.values]).tolist() == NUMBERS
    assert (table.errors, table.skipped) == (None, 0)


def test_rows_with_missing_cells_are_skipped(tmp_path):
    table = read_observations(tmp_path, "Vertex ID,t,t_error\n4,1,0.1\n5,NA,0.1\n6,3,\n7.0,4,0.2\n")
    assert (table.points.tolist(), table.points.dtype.kind) == ([4, 7], "i")
    assert (table.errors.tolist(), table.skipped, table.lines.tolist()) == ([0.1, 0.2], 2, [2, 5])


def test_options_select_columns(tmp_path):
    text = "e;n;u;a;b;a_err\n1;2;3;1,234;5;6\n"
    table = read_observations(tmp_path, text, position=["e", "n", "u"], value="a", decimal=",")
    assert (table.values.tolist(), table.errors.tolist()) == ([1.234], [6])
    assert read_observations(
        tmp_path, text, position=["1", "2", "3"], value="5"
    ).values.tolist() == [5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,z,a,b\n1,2,3,4,5\n", "'a', 'b'.*--value"),
        ("x,y,z\n1,2,3\n", "no column of numbers"),
        ("east,north,up,a\n1,2,3,4\n", "--position"),
        ("x;y;z;a\n1;2;3;1,234\n", "line 2.*--decimal"),
        (CLEAN + "1,2,3,<0.1\n", "line 5: '<0.1' in column 'depth'"),
        (CLEAN + "1,2,3,inf\n", "line 5"),
        (CLEAN + "1,2", "line 5 has 2 cells"),
        (CLEAN + "1,2,3,4,5\n", "line 5 has 5 cells"),
        ("vertex,a\n1.5,2\n", "line 2: a vertex number"),
        ("vertex,a,sd\n1,2,-1\n", "line 2: an error cannot be negative"),
        ("1,0.5,0.5,0.5,7\n2,0.1,0.2,0.3,8\n", "no names"),
        ("x,y,z,a\n", "no rows"),
        (CLEAN.encode("utf-16-le"), "UTF-8"),
        (CLEAN + "1,2,3,1_0\n", "line 5: '1_0'"),
        (CLEAN + "#DIV/0!,2,3,4\n", "line 5: '#DIV/0!'"),
        ('x,y,z,a,note\n1,2,3,4,"open\n2,3,4,5,b\n3,4,5,6,c"\n', "line 2 opens a quote"),
        ("x,y,z,a\n1,5,2,5,3,5,4,5\n2,5,2,5,3,5,4,5\n", "line 2 has 8 cells"),
        ("x,y,z,shape_index,temperature\n1,2,3,0.5,20.5\n", "'shape_index'.*--value"),
        ("x,y,z,NO,temperature\n1,2,3,0.5,20.5\n", "'NO'.*--value"),
        ("x,y,z,temperature,sigma_theta\n1,2,3,20.5,27.1\n", "'sigma_theta'.*--value"),
        ("Punkt,x,y,z,Error\n1,1,2,3,0.5\n2,2,2,3,0.7\n", "'Punkt', 'Error'.*--value"),
        ("Punkt,x,y,z\n1,1,2,3\n2,2,2,3\n", "'Punkt'.*--value"),
        ("x,y,z,depth,error\n1,2,3,,0.1\n", "--value"),
        ("x,y,z,depth,error\n1,2,3,2.5 mm,0.1\n", "line 2: '2.5 mm'"),
        ("x,y,z,depth,error (%)\n1,2,3,2.5,10\n", "in its units.*--error"),
        ("1 0.5 2.5\n4 0.7 3.5\n", "coordinates or indices.*--position"),
        ("1 0.5 0.1 2.5\n2 0.7 0.2 3.5\n", "coordinates or indices.*--position"),
    ],
)
def test_ambiguous_or_invalid_table_raises(tmp_path, text, message):
    with pytest.raises(mk.FileError, match=f"table.csv: .*{message}"):
        read_observations(tmp_path, text)


def test_workbook_matches_text_table(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "Survey.XLSX"
    book.active.append(["Notes", 2])
    worksheet = book.create_sheet("probes")
    rows = [["Survey of 2 May"], [], ["X (mm)", "Y", "Z", "depth", "note"], *NUMBERS, [1, 2, 3]]
    for row in rows:
        worksheet.append([None, *row])
    book.save(path)
    table = mk.load_readings(path)
    assert np.column_stack([table.points, table.values]).tolist() == NUMBERS
    assert (table.skipped, table.lines.tolist()) == (1, [4, 5, 6])
    book.copy_worksheet(worksheet)["E5"] = "#DIV/0!"
    book.save(path)
    for sheet, message in (
        (None, "--sheet.*'probes', 'probes Copy'"),
        ("probes Copy", "line 5: '#DIV"),
    ):
        with pytest.raises(mk.FileError, match=message):
            mk.load_readings(path, sheet=sheet)


@pytest.mark.parametrize("count", [3, 2000])
@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_numbered_labels_are_kept_and_totals_dropped(tmp_path, count, delimiter):
    def read_values(labels):
        rows = ["site|x|y|z|depth", *(f"{label}|1|2|3|{i}" for i, label in enumerate(labels))]
        (tmp_path / "a.txt").write_text("\n".join(rows).replace("|", delimiter))
        return mk.load_readings(tmp_path / "a.txt").values.tolist()

    sites = [f"site {i}" for i in range(count)]
    assert read_values(sites) == read_values([*sites, "Total", "Average:"]) == [*range(count)]
    assert read_values(["mean"] * count) == [*range(count)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Stärke", "T (°C)", "µm²", "ΔT", "厚さ"])
def test_column_name_is_decoded(tmp_path, name, encoding):
    content = CLEAN.replace("depth", name).encode(encoding, errors="replace")
    expected = name.encode(encoding, errors="replace").decode(encoding)
    assert read_observations(tmp_path, content).name == expected


@pytest.mark.parametrize(
    ("header", "value", "error"),
    [
        ("id,x,y,z,gyrification_index,error", "gyrification_index", ["error"]),
        ("id,x,y,z,index,error", "index", ["error"]),
        ("id,x,y,z,Mach number,Standard Error", "Mach number", ["Standard Error"]),
        ("id,x,y,z,node_degree,sd_node_degree", "node_degree", ["sd_node_degree"]),
        ("Point,X,Y,Z,Error,x_error", "Error", []),
        ("Unnamed: 0,x,y,z,sigma_z,depth", "depth", []),
        ("Site No.,x,y,z,depth (mm),DepthErr", "depth (mm)", ["DepthErr"]),
        ("vertex,x,y,z,time,value", "value", []),
    ],
)
def test_names_match_as_a_whole(tmp_path, header, value, error):
    table = read_observations(tmp_path, f"{header}\n1,1,2,3,0.5,0.1\n2,2,3,4,0.7,0.2\n")
    assert table.columns["value"] == [value]
    assert table.columns["error"] == error
    assert table.points.tolist() == [[1, 2, 3], [2, 3, 4]]


def test_unmatched_error_column_needs_the_option(tmp_path):
    text = "x,y,z,thickness,thick_err\n1,2,3,4.5,0.1\n"
    with pytest.raises(mk.FileError, match=r"'thick_err'.*--error"):
        read_observations(tmp_path, text, value="thickness")
    assert read_observations(tmp_path, text, value="thickness", error="none").errors is None


def test_two_coordinates_need_a_flat_scan(tmp_path):
    plate = mk.rectangle(4, 4)
    for text in ("x,y,zinc\n0.5,0.25,7\n", "0.5 0.25 7\n"):
        table = read_observations(tmp_path, text, space=plate)
        assert (table.points.tolist(), table.values.tolist()) == ([[0.5, 0.25]], [7])
        with pytest.raises(mk.FileError, match=r"not flat.*--position"):
            read_observations(tmp_path, text, space=mk.icosphere(0))
    table = read_observations(tmp_path, "x,y,z\n0.5,0.25,7\n", value="z", space=plate)
    assert table.points.tolist() == [[0.5, 0.25]]


def test_space_settles_three_unnamed_columns(tmp_path):
    text = "1 0.5 0.1\n4 0.7 0.2\n"
    for space in (mk.icosphere(0), mk.path_graph(5).graph):
        table = read_observations(tmp_path, text, space=space)
        assert (table.points.tolist(), table.errors.tolist()) == ([1, 4], [0.1, 0.2])
    with pytest.raises(mk.FileError, match="--position"):
        read_observations(tmp_path, text, space=mk.rectangle(4, 4))
    table = read_observations(tmp_path, text, position=["1", "2"], space=mk.rectangle(4, 4))
    assert table.values.tolist() == [0.1, 0.2]


def test_western_longitudes_are_refused(tmp_path):
    with pytest.raises(mk.FileError, match="degrees east"):
        read_observations(tmp_path, "Longitude (°W),Latitude,t\n70.5,40,3\n", lonlat=True)


def test_numeric_workbook_cells_ignore_the_decimal_mark(tmp_path):
    book = openpyxl.Workbook()
    for row in (["vertex", "depth"], [0, 1.234], [1, 2.345], [2, "3,456"], [3, "1.234,5"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    for decimal in (",", None):
        table = mk.load_readings(tmp_path / "a.xlsx", decimal=decimal)
        assert table.values.tolist() == [1.234, 2.345, 3.456, 1234.5]


def read_values_with(directory, values, **options):
    rows = "".join(f"{index},{value}\n" for index, value in enumerate(values))
    return read_observations(directory, "vertex,depth\n" + rows, **options)


@pytest.mark.parametrize("count", [1, 8, 70])
@pytest.mark.parametrize("marker", [-9999, -10000, -999.25, -32768, 1e20, 9.96921e36, -3.4e38])
def test_usual_nodata_markers_are_skipped(tmp_path, rng, marker, count):
    values = rng.normal(1, 0.1, 100)
    values[:count] = marker
    table = read_values_with(tmp_path, values)
    assert (table.skipped, table.nodata_count) == (count, count)
    assert table.values.tolist() == values[count:].tolist()


@pytest.mark.parametrize(
    "values",
    [[998.2, 999, 1003.5, 1013], [999, 1003.5, 1004], [0, 1e20, 3e21, 7e21], [*range(-99, 1000)]],
)
def test_values_that_resemble_markers_are_kept(tmp_path, values):
    assert read_values_with(tmp_path, values).values.tolist() == values


@pytest.mark.parametrize("lowest", [-4000, -10900])
def test_marker_that_may_be_a_value_needs_the_option(tmp_path, rng, lowest):
    values = [lowest, *rng.uniform(lowest, 3000, 50), *[-9999] * 8]
    with pytest.raises(mk.FileError, match="--nodata -9999"):
        read_values_with(tmp_path, values)
    assert read_values_with(tmp_path, values, nodata=-9999).nodata_count == 8
    assert read_values_with(tmp_path, values, nodata="none").values.tolist() == values


def test_nodata_and_valid_range_skip_rows(tmp_path):
    table = read_values_with(tmp_path, [0, 1, 2, -1, 7, ""], nodata=[0, 1], valid_range=(0, 5))
    assert (table.values.tolist(), table.skipped, table.nodata_count) == ([2], 5, 4)


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " "])
@pytest.mark.parametrize("extra_line", ["1|2|3|NA", "\n", "# a pause", "x|y|z|value"])
def test_long_table_keeps_line_numbers(tmp_path, rng, delimiter, extra_line):
    values = rng.normal(size=(1200, 4))
    rows = ["|".join(map(repr, row)) for row in values.tolist()]
    lines = ["Title", "x|y|z|value", *rows[:1100], extra_line, *rows[1100:]]
    text = "\n".join(lines).replace("|", delimiter)
    table = read_observations(tmp_path, text)
    np.testing.assert_array_equal(np.column_stack([table.points, table.values]), values)
    assert table.lines[-1] == text.count("\n") + 1
    assert table.skipped == extra_line.startswith("1")


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5),
    st.sampled_from([",.", ";.", ";,", "\t,", " .", " ,", "|."]),
)
def test_numbers_are_read_exactly(tmp_path_factory, values, marks):
    rows = "".join(f"0.5_1_2_{value!r}\n" for value in values)
    text = ("x_y_z_depth\n" + rows).translate(str.maketrans("_.", marks))
    table = read_observations(tmp_path_factory.getbasetemp(), text, nodata="none")
    assert table.values.tolist() == values


@given(st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.floats()), min_size=2, max_size=4))
def test_written_csv_has_exact_numbers(tmp_path_factory, rows):
    integers, floats = map(np.array, zip(*rows, strict=True))
    path = tmp_path_factory.getbasetemp() / "written.csv"
    mk.save(path, mk.path_graph(len(rows)).graph, integers=integers, floats=floats)
    actual = np.loadtxt(path, "i8,i8,f8", delimiter=",", skiprows=1)
    np.testing.assert_array_equal(actual["f1"], integers)
    np.testing.assert_array_equal(actual["f2"], floats)
