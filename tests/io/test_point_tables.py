"""Clouds and edge lists in text tables."""

import csv
import json
from pathlib import Path

import networkx
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import meshkernels as mk
from meshkernels.cli.main import main

CLIQUES = networkx.barbell_graph(6, 0)
NUMBERINGS = {
    "from one": range(1, 13),
    "with gaps": range(10, 130, 10),
    "sparse": range(2**60, 2**60 + 12),
    "text": ["NA", "null", "#tag", "Gate 1", "a,b", "Köln", "7", "u", "v", "x", "mean", "sum"],
}


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load_text(name, text, **options):
    Path(name).write_text(text, "utf-8")
    return mk.load(name, **options)


def write_csv(name, rows):
    with Path(name).open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)


def read_csv(name):
    with Path(name).open(encoding="utf-8", newline="") as stream:
        return list(csv.reader(stream))[1:]


def list_edges(graph):
    matrix = graph.adjacency.tocoo()
    entries = zip(matrix.row, matrix.col, matrix.data, strict=True)
    return {(frozenset([graph.nodes[i], graph.nodes[j]]), weight) for i, j, weight in entries}


@pytest.mark.parametrize("header", [[], [["source", "target"]]])
@pytest.mark.parametrize("numbering", NUMBERINGS)
def test_clusters_carry_the_file_identifiers(numbering, header):
    nodes = NUMBERINGS[numbering]
    write_csv("graph.csv", header + [(nodes[u], nodes[v]) for u, v in CLIQUES.edges])
    result = CliRunner().invoke(main, "cluster graph.csv -k 2 -o out.csv --json")
    assert json.loads(result.stdout)["sizes"] == [6, 6]
    clusters = {node: cluster for node, cluster in read_csv("out.csv") if cluster != "-1"}
    assert len(clusters) == 12
    assert [clusters[str(node)] for node in nodes] in (list("000000111111"), list("111111000000"))


@pytest.mark.parametrize("numbering", NUMBERINGS)
def test_observations_match_the_file_identifiers(numbering):
    nodes = NUMBERINGS[numbering]
    write_csv("graph.csv", [(nodes[u], nodes[v]) for u, v in CLIQUES.edges])
    write_csv("levels.csv", [("node", "level"), (nodes[9], -1), (nodes[0], 1), (nodes[1], 2)])
    options = "--nu 1 --lengthscale 2 --variance 1 --noise-std 0.001 --suggest 1 --json"
    result = CliRunner().invoke(main, f"interpolate graph.csv levels.csv -o out.csv {options}")
    means = {row[0]: float(row[1]) for row in read_csv("out.csv")}
    assert [means[str(nodes[i])] for i in (9, 0, 1)] == pytest.approx([-1, 1, 2], abs=1e-3)
    report = json.loads(result.stdout)
    assert report["suggested"][0] in nodes
    assert report["scan_columns"]["endpoints"] == ["column_1", "column_2"]


def test_unknown_label_names_its_line():
    graph = load_text("a.edges", "ann bob\nbob cy\n")
    Path("levels.csv").write_text("node,level\nbob,1\nbo,2\n")
    with pytest.raises(mk.FileError, match=r"line 3: .*'bo'"):
        mk.load_readings("levels.csv", space=graph)
    assert mk.load_readings("levels.csv").points.tolist() == ["bob", "bo"]


def test_labels_stay_text_in_outputs():
    graph = load_text("a.edges", "=cmd() bob\nbob cy\n")
    mk.save("a.csv", graph, level=[1, 2, 3])
    mk.save("a.npz", graph, level=[1, 2, 3])
    assert read_csv("a.csv")[0] == ["'=cmd()", "1"]
    assert np.load("a.npz")["nodes"].tolist() == ["=cmd()", "bob", "cy"]


@given(
    st.dictionaries(
        st.tuples(st.integers(0, 4), st.integers(5, 9)),
        st.fixed_dictionaries(
            {"color": st.sampled_from(["red", "a b"])},
            optional={"weight": st.floats(1e-9, 1e9) | st.just(np.float64(2.5))},
        )
        | st.just({}),
        min_size=1,
    ),
    st.sampled_from([" ", ",", "\t"]),
)
def test_networkx_edge_list_round_trips(tmp_path_factory, edges, delimiter):
    path = tmp_path_factory.getbasetemp() / "graph.txt"
    network = networkx.Graph([(*edge, attributes) for edge, attributes in edges.items()])
    networkx.write_edgelist(network, path, delimiter=delimiter)
    expected = {(frozenset([u, v]), w) for u, v, w in network.edges(data="weight", default=1)}
    graph = mk.load(path)
    assert list_edges(graph) == expected
    assert np.flatnonzero(graph.used).tolist() == sorted(network)


@pytest.mark.parametrize(
    ("name", "text", "option", "selection", "weight"),
    [
        ("a.csv", "source,target,similarity\n0,1,0.5\n", "--weight", {"weight": "similarity"}, 0.5),
        ("a.csv", "source,target,body_weight\n0,1,0.5\n", "--weight", {"weight": "none"}, 1),
        ("a.edges", "0 1 {'distance': 0.5}\n", "--weight", {"weight": "distance"}, 0.5),
        ("a.edges", "0 1 7 0.5\n", "--weight", {"weight": "4"}, 0.5),
        ("a.txt", "0 1 0.5\n", "--endpoints", {"endpoints": ["1", "2"]}, 0.5),
        ("a.csv", "a,b\n0,1\n", "--endpoints", {"endpoints": ["a", "b"]}, 1),
    ],
)
def test_ambiguous_edge_list_names_the_option(name, text, option, selection, weight):
    with pytest.raises(mk.FileError, match=option):
        load_text(name, text)
    assert load_text(name, text, **selection).adjacency[0, 1] == weight


@pytest.mark.parametrize(
    "text",
    [
        "# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n0\t1\n1\t2\n",
        "% a comment\n0 1\n#0 2\n1 2\n",
        "id,Target,Source,Type\n0,1,0,Undirected\n1,2,1,Undirected\n",
        "0.0e+00 1.0e+00\n1.0e+00 2.0e+00\n",
    ],
)
def test_edge_list_exports(text):
    assert list_edges(load_text("a.txt", text)) == list_edges(mk.path_graph(3).graph)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1\n1 2\n2 3\n3 l\n", "line 4: .*'l'"),
        ("0 1\n1 2\n2 -1\n", "line 3: .*'-1'"),
        ("0.5 1.5\n1.5 2.5\n", "line 1: .*'0.5'"),
        ("0,1,1\n1,2,\n", "line 2: a weight"),
        ("0 1 1\n1 2 -1\n", "line 2: a weight"),
        ("a,b\nb,\nb,c\n", "line 2: expected a node"),
        ("gene_a,gene_b\nTP53,MDM2\nMDM2,ATM\n", "header or an edge.*--endpoints"),
        ("from,to,weight\nann,bob,heavy\nbob,cy,1\ncy,ann,2\n", "line 2: 'heavy'"),
        ("Ann,Bob\nbob,Cy\nCy,Ann\n", "'Bob' and 'bob'.*--endpoints"),
        ("u v\nv w\nw u\n", "header or an edge.*--endpoints"),
    ],
)
def test_invalid_edge_list_raises(text, message):
    with pytest.raises(mk.FileError, match=message):
        load_text("a.edges", text)


def test_endpoints_settle_whether_the_first_row_is_a_header():
    text = "u v\nv w\nw x\n"
    assert load_text("a.edges", text, endpoints=["1", "2"]).nodes == list("uvwx")
    assert load_text("a.edges", text, endpoints=["u", "v"]).nodes == list("vwx")


@pytest.mark.parametrize("name", ["a.xyz", "a.csv"])
def test_unnamed_identifiers_are_not_taken_for_x(name, rng):
    points = rng.normal(size=(20, 3))
    np.savetxt(name, np.column_stack([rng.permutation(20), points]))
    with pytest.raises(mk.FileError, match="--coordinates"):
        mk.load(name)
    np.testing.assert_array_equal(mk.load(name, coordinates=["2", "3", "4"]).vertices, points)
    result = CliRunner().invoke(main, f"info {name} --coordinates 2,3,4")
    assert "coordinates: column_2, column_3, column_4" in result.stdout


def test_default_pandas_header_is_no_point():
    cloud = load_text("a.csv", "0,1,2\n0.5,1.5,2.5\n1.0,2.0,3.0\n")
    assert cloud.vertices.tolist() == [[0.5, 1.5, 2.5], [1, 2, 3]]
