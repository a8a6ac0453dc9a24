import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sslgraph
from sslgraph import InputError
from sslgraph.io import archive as archives
from sslgraph.io.methods import METHODS

KEPT = Path(__file__).parent / "models"


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_model_predicts_what_the_live_one_does(tmp_path, method):
    X = np.random.default_rng(0).random((60, 3)).astype(np.float32) + np.repeat(np.eye(3)[:2], 30, axis=0)
    model = METHODS[method].estimator(class_prior={3: 0.5, 17: 0.5}).fit(X, [3] * 3 + [-1] * 54 + [17] * 3)
    sslgraph.save(model, tmp_path / "model.sslg")
    loaded = sslgraph.load(tmp_path / "model.sslg")
    assert type(loaded) is type(model)
    np.testing.assert_array_equal(loaded.transduction_, model.transduction_)
    np.testing.assert_array_equal(loaded.predict_proba(X + 0.1), model.predict_proba(X + 0.1))


@pytest.mark.parametrize("method", METHODS)
def test_version_1_files_still_open(method):
    expected = json.loads((KEPT / f"v1-{method}.json").read_text())
    shares = sslgraph.load(KEPT / f"v1-{method}.sslg").predict_proba(pd.DataFrame(expected["rows"]))
    np.testing.assert_allclose(shares, expected["probabilities"], atol=1e-3)


def repacked(path, change, compression=zipfile.ZIP_STORED, seal=True, method="harmonic"):
    with zipfile.ZipFile(KEPT / f"v1-{method}.sslg") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["model.json"])
    change(manifest, members)
    members["model.json"] = json.dumps(manifest)
    checksum = members.pop("checksum")
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
        archive.writestr("checksum", archives._checksum(archive) if seal else checksum)
    return path


def with_given(array):
    def change(manifest, members):
        np.save(buffer := io.BytesIO(), array)
        members[manifest["state"]["given"]["$array"]] = buffer.getvalue()

    return change


def enormous_shape(manifest, members):
    np.lib.format.write_array_header_1_0(
        buffer := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (2**40,)}
    )
    members["arrays/0.npy"] = buffer.getvalue()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda manifest, _: manifest.update(version=2), {"seal": False}, "version 2.*Upgrade"),
        (lambda manifest, _: manifest["parameters"].update(n_neighbors=3), {"seal": False}, "altered"),
        (lambda *_: None, {"compression": zipfile.ZIP_DEFLATED}, "not compressed"),
        (lambda manifest, _: manifest.update(method="os.system"), {}, "method is missing or invalid"),
        (with_given(np.full(90, 3, np.int32)), {}, "given is missing or invalid"),
        (with_given(np.array([{}])), {}, "not an array of numbers"),
        (enormous_shape, {}, "size that it claims"),
    ],
)
def test_altered_files(tmp_path, change, options, message):
    with pytest.raises(InputError, match=message):
        sslgraph.load(repacked(tmp_path / "model.sslg", change, **options))


def test_a_cut_off_file(tmp_path):
    (tmp_path / "model.sslg").write_bytes((KEPT / "v1-harmonic.sslg").read_bytes()[:-40])
    with pytest.raises(InputError, match="cut off"):
        sslgraph.load(tmp_path / "model.sslg")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["harmonic", "gmm", "naive_bayes", "tsvm"])
def test_resealed_files_with_wrong_values_load_and_predict_or_are_refused(tmp_path, method):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(json.loads((KEPT / f"v1-{method}.json").read_text())["rows"])
    odd_values = [None, -1, 0, 10**6, 1e300, "", [], {}, True, {"$array": "arrays/1.npy"}]

    def change(manifest, _):
        tree = manifest
        while True:
            key = list(tree)[rng.integers(len(tree))] if isinstance(tree, dict) else rng.integers(len(tree))
            if not isinstance(tree[key], dict | list) or not tree[key] or rng.random() < 0.1:
                break
            tree = tree[key]
        tree[key] = odd_values[rng.integers(len(odd_values))]

    refused = 0
    for _ in range(60):
        try:
            model = sslgraph.load(repacked(tmp_path / "model.sslg", change, method=method))
            assert len(model.predict(rows) if hasattr(model, "steps") else rows) == len(rows)
        except InputError:
            refused += 1
    assert 0 < refused < 60
