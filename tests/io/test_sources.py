"""Labels, arrays, svmlight and graphs."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from sslgraph import DataWarning, InputError
from sslgraph.io.dataset import load_dataset
from sslgraph.io.matrices import read_svmlight
from sslgraph.io.options import DataOptions


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(files, unlabeled="auto", **options):
        for name, text in files.items():
            (tmp_path / name).write_text(text, encoding="utf-8")
        return load_dataset(DataOptions(**{"path": next(iter(files), None), **options}), unlabeled)

    return load


def table(labels):
    return {"a.csv": "id,x,y\n" + "".join(f"r{row},{row * row},{label}\n" for row, label in enumerate(labels))}


@pytest.mark.parametrize(
    ("cells", "expected", "marker"),
    [
        (["None", "yes", "007", "7", ""], ["None", "yes", "007", "7", None], None),
        (["3", "17", "1000", ""], [3, 17, 1000, None], None),
        (["a", "?", "?", "b"], ["a", None, None, "b"], "?"),
        (["a", "NA", "NA", "b", ""], ["a", None, None, "b", None], "NA"),
        (["0", "-1", "-1.0", "1"], [0, None, None, 1], -1),
        (["-1", "1", "", ""], [-1, 1, None, None], None),
    ],
)
def test_unlabeled_rows(load, cells, expected, marker):
    data = load(table(cells), label_column="y")
    assert (data.y.tolist(), data.marker) == (expected, marker)


@pytest.mark.parametrize("cells", [["a", "b", "-1", "-1", ""], ["a", "a", "b", "NA"]])
def test_two_readings_need_the_option(load, cells):
    with pytest.raises(InputError, match="`unlabeled`"):
        load(table(cells), label_column="y")
    assert load(table(cells), unlabeled=cells[3], label_column="y").y[3] is None


def test_minus_one_and_one_class(load):
    with pytest.raises(InputError, match=r"-1 marks an unlabeled row.*`unlabeled`"):
        load(table([1, -1, 1, -1]), label_column="y")


def test_spellings_of_one_class(load):
    with pytest.warns(DataWarning, match="are one class, 'Cat'"):
        data = load(table(["Cat", "Cat", "cat ", "CAT", "dog", ""]), label_column="y")
    assert data.y.tolist() == ["Cat"] * 4 + ["dog", None]
    assert data.merged_spellings == {"Cat": ["CAT", "Cat", "cat "]}


@pytest.mark.parametrize(
    "labels",
    [
        "id,class\nr2,b\nr0,a\n",
        "label;ID\nb;r2\na;r0\n",
        "label\na\n\nb\n",
        "a\n\nb\n",
        "id,label,confidence,source\nr0,a,1,given\nr1,a,0.9,inferred\nr2,b,1,given\n",
    ],
)
def test_labels_in_a_file_of_their_own(load, labels):
    data = load({"a.csv": "id,x\nr0,1\nr1,5\nr2,2\n", "b.csv": labels}, labels="b.csv")
    assert data.y.tolist() == ["a", None, "b"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [("id,label\nr0,a\nr0,b\n", "different labels"), ("id,label\nq,a\n", "No id"), ("label\na\n", "1 labels")],
)
def test_labels_that_do_not_join(load, labels, message):
    with pytest.raises(InputError, match=message):
        load({**table("abc"), "b.csv": labels}, labels="b.csv")


def test_labels_join_on_the_column_of_the_same_name_and_not_on_row_numbers(load):
    data = load({"a.csv": "customer,x\n1,5\n2,7\n3,6\n", "b.csv": "Customer,label\n1,a\n2,b\n"}, labels="b.csv")
    assert data.y.tolist() == ["a", "b", None]


def test_arrays(load):
    X, y = np.arange(6.0).reshape(3, 2), np.array([4, -1, 9])
    np.save("X.npy", X)
    np.save("y.npy", y)
    np.savez("both.npz", X=X, y=np.array([4, np.nan, 9]))
    sp.save_npz("sparse.npz", sp.csc_array(X))
    for path, labels in ("X.npy", "y.npy"), ("both.npz", None), ("sparse.npz", "y.npy"):
        data = load({}, path=path, labels=labels)
        np.testing.assert_array_equal(sp.csr_array(data.features).toarray(), X)
        assert data.y.tolist() == [4, None, 9]
    np.save("objects.npy", np.array([{}]))
    with pytest.raises(InputError, match="pickled"):
        load({}, path="objects.npy")


@pytest.mark.parametrize(
    ("labels", "expected"), [("+1 0 0 -1", [1, None, None, -1]), ("1 -1 -1 0", [1, None, None, 0])]
)
def test_svmlight_marker(load, labels, expected):
    data = load({"a.txt": "".join(f"{label} 1:2 3:4 # note\r\n" for label in labels.split())})
    assert data.y.tolist() == expected
    assert data.features.toarray()[0].tolist() == [2, 0, 4]


def test_an_arrays_rows_take_their_ids_from_a_file(load):
    np.save("X.npy", np.eye(3))
    np.save("ids.npy", ["p", "q", "r"])
    np.savez("both.npz", embeddings=np.eye(3), ids=["p", "q", "r"])
    files = {"b.csv": "id,label\nr,a\np,b\n", "ids.txt": "p\nq\nr\n", "meta.csv": "title,doc_id\nx,p\nx,q\ny,r\n"}
    for path, ids in ("X.npy", "ids.npy"), ("X.npy", "ids.txt"), ("X.npy", "meta.csv"), ("both.npz", None):
        data = load(files, path=path, ids=ids, labels="b.csv")
        assert (data.rows.ids.column(0).to_pylist(), data.y.tolist()) == (list("pqr"), ["b", None, "a"])
    with pytest.raises(InputError, match="Set `ids`"):
        load(files, path="X.npy", labels="b.csv")


def test_svmlight_columns_line_up_and_errors_have_lines(tmp_path):
    path = tmp_path / "a.svm"
    path.write_text("0 1:5\n")
    assert read_svmlight(path, None, first_index=0, n_features=3)[0].toarray().tolist() == [[0, 5, 0]]
    path.write_text("1 1:5\n0 1:1\n0 2:x\n1 1:1\n")
    with pytest.raises(InputError, match="line 3"):
        read_svmlight(path, None)
    path.write_text("1 2000000000:5\n")
    with pytest.raises(InputError, match="limit"):
        read_svmlight(path, None)


@pytest.mark.parametrize(
    "edges",
    [
        "# a comment, with commas\nann  bob 2\nbob 007 0.5\nann bob 1\n",
        "weight,target,source\n2,bob,ann\n0.5,007,bob\n",
        "a\tb\tweight\nann\tbob\t2\nbob\t007\t0.5\n",
    ],
)
def test_edge_lists(load, edges):
    data = load({"g.edges": edges, "b.csv": "node,label\n007,x\nann,y\n"}, labels="b.csv")
    assert data.rows.ids["node"].to_pylist() == ["ann", "bob", "007"]
    assert data.features.toarray().tolist() == [[0, 2, 0], [0, 0, 0.5], [0, 0, 0]]
    assert data.y.tolist() == ["y", None, "x"]


def test_a_node_named_like_a_column_drops_no_edge(load):
    data = load({"g.edges": "a b\nb c\nc to\nto a\n", "b.csv": "node,label\na,x\nc,y\n"}, labels="b.csv")
    assert data.features.nnz == 4


def test_a_labeled_node_with_no_edge_stays(load):
    with pytest.warns(DataWarning, match="no edge"):
        data = load({"g.edges": "1 2\n2 3\n", "b.csv": "1,x\n9,y\n"}, labels="b.csv")
    assert (data.features.shape, data.y.tolist()) == ((4, 4), ["x", None, None, "y"])


def test_negative_weights(load):
    with pytest.raises(InputError, match="edge 2 has the weight '-1'"):
        load({"g.edges": "1 2 1\n2 3 -1\n"})


def test_a_few_bytes_cannot_claim_millions_of_rows(load):
    with pytest.raises(InputError, match="only 1 entries"):
        load({"g.mtx": "%%MatrixMarket matrix coordinate real general\n60000000 60000000 1\n1 2 1\n"})


def test_matrix_market_nodes_count_from_one(load):
    scipy.io.mmwrite("g.mtx", sp.coo_array(np.ones((3, 3)) - np.eye(3)))
    data = load({"b.csv": "node,label\n1,x\n3,y\n"}, path="g.mtx", labels="b.csv")
    assert (data.rows.is_graph, data.features.nnz, data.y.tolist()) == (True, 6, ["x", None, "y"])
    np.save("y.npy", [0, -1, 1])  # the same numbers in every output, so that suggestions come back to their nodes
    assert load({}, path="g.mtx", labels="y.npy").rows.ids["node"].to_pylist() == [1, 2, 3]
