"""Data as people save it, saved params, and the command."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import bpproof
from bpproof import InputError, loads, mlp
from bpproof.training import load_params

CLEAN = "x1,x2,y\n0.5,1,0\n-2,1.25,1\n1500,0,1\n"
X, Y = [[0.5, 1], [-2, 1.25], [1500, 0]], [[0], [1], [1]]
XOR = "x1,x2,y\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n"
NET = mlp([2, 1], "tanh", "quadratic")
COMMAND = "train", "--layers", "2,3,1", "--data", "xor.csv"


@pytest.fixture
def read(save, tmp_path):
    def read(text, model=NET, **options):
        model = loads(model) if isinstance(model, str) else model
        return bpproof.train(model, tmp_path / save("data.csv", text), epochs=0, **options).examples

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , ").replace("-", "\N{MINUS SIGN}").upper(),
        ",,,\n" + CLEAN.replace("\n", ",,\n\n") + ",,,,\n",
        '"x1","x2","y"\n"0,5","1","0"\n"-2","1,25","1"\n"1,5E+03","0","1"\n',
        "y,x_2,x_1\n0,1,.5\n1,1.25,-2.\n1,0,1.5e3\n",
        "height,weight,y\n0.5,1,FALSE\n-2,1.25,TRUE\n1500,0,TRUE\n",
    ],
)
def test_spellings_of_one_table(read, text):
    np.testing.assert_equal(read(text).arrays, {"x": X, "y": Y})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("x1,x2,y\n", "no rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.partition("\n")[2], ":1: the first row holds numbers"),
        ("Results,,\n" + CLEAN, "header on line 1 has 1.*no title"),
        ("Results\n" + CLEAN, "no title"),
        (",x1,x2,y\n0,1,1,1\n", "column number 1 has no name"),
        ("x,x,y\n1,1,1\n", "2 columns are called `x`"),
        (CLEAN + "1,2\n", ":5: this row has 2"),
        (CLEAN + "1,,0\n", ":5: the column `x2` has no value"),
        (CLEAN + "1,1,nan\n", ":5: the column `y` has no value"),
        (CLEAN + "inf,1,1\n", ":5: `inf`"),
        (CLEAN + "1_0,1,1\n", ":5: `1_0`"),
        (CLEAN + "Total,1,1\n", ":5: `Total` in the column `x1` is not a number"),
        (CLEAN + "1,1,O\n", ":5: `O` in the column `y`"),
        (CLEAN + "5%,1,1\n", ":5: `5%`"),
        (CLEAN + '"1,500",1,1\n', ":5: `1,500` .* thousands"),
        ("x1;x2;y\n1.500;1;1\n", ":2: `1.500` .* thousands"),
        ("x1;x2;y\n1.500;0,5;1\n", ":2: `1.500` .* thousands"),
        ("x1;x2;y\n1.5;0,5;1\n", ":2: `0,5` .* decimal mark"),
        ("a,b,c\n1,1,1\n", "no column is named for `x`, `y`"),
        ("id,x1,x2,y\n1,1,1,1\n", "no input takes `id`.*--ignore id"),
        ("x1,x2,y\n1,1,cat\n1,1,Cat\n", "both `Cat` and `cat`"),
        ("x1,x2,y\n1,1,cat\n1,1,ant\n1,1,dog\n", "3 different"),
    ],
)
def test_faults_name_their_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_chosen_columns(read):
    text = "name,kind,a,b\nAnn,1,2,3\n"
    np.testing.assert_equal(read(text, columns={"y": "kind"}, ignore="name").arrays, {"x": [[2, 3]], "y": [[1]]})
    with pytest.raises(InputError, match="did you mean `kind`"):
        read(text, columns={"y": "kinds"})


def test_one_column_of_classes(read):
    three = mlp([1, 3], "tanh", "quadratic")
    found = read("x,y\n1,dog\n2,ant\n3,cat\n", three)
    np.testing.assert_equal((found.arrays["y"], found.classes), (np.eye(3)[[2, 0, 1]], {"y": ["ant", "cat", "dog"]}))
    np.testing.assert_equal(read("x,y\n1,10\n2,0\n3,9\n", three).arrays["y"], np.eye(3)[[2, 0, 1]])
    with pytest.raises(InputError, match="2 different value.*3 classes"):
        read("x,y\n1,1\n2,2\n", three)


@pytest.mark.parametrize(("labels", "meant"), [("1 0 2", [2, 1, 3]), ("3 3 2", [3, 3, 2]), ("b c a", [2, 3, 1])])
def test_labels(read, labels, meant):
    model = "input x\nindex y in 1..3\nparam w[3]\nC = w[y] * x"
    np.testing.assert_equal(read("x,y\n" + "".join(f"1,{y}\n" for y in labels.split()), model).arrays["y"], meant)


@pytest.mark.parametrize(
    "source",
    [
        "size n\ninput x[n], y\nparam w[n]\nC = (w @ x - y)^2",
        "size N, n\ninput x[N,n], y[N]\nparam w[n]\nC = mean((x @ w - y)^2)",
        "size N, n\ninput x[n,N], y[1,N]\nparam w[n]\nC = mean((w @ x - y[1])^2)",
        "input x[3,2], y[3]\nparam w[2]\nC = mean((x @ w - y)^2)",
        "size n\ninput x[1,n], y\nparam w[n]\nC = (w @ x[1] - y)^2",
        "size n\ninput y\ninput x{t} for t in 1..n\nparam w[n]\nC = (sum(t in 1..n, w[t] * x{t}) - y)^2",
    ],
)
def test_ways_to_write_one_model(source, save, tmp_path):
    found = bpproof.train(loads(source), tmp_path / save("a.csv", CLEAN), start={"w": [0, 1]}, epochs=1, rate=1e-7)
    error = np.array(X)[:, 1] - np.ravel(Y)
    assert found.first_loss == pytest.approx(np.mean(error**2))
    np.testing.assert_allclose(found.params["w"], [0, 1] - 2e-7 * error @ X / 3, rtol=1e-12)


def test_saved_params_carry_training_on(run, save):
    save("xor.csv", XOR)
    np.savez("xor.npz", x=[[0, 0], [0, 1], [1, 0], [1, 1]], y=[0, 1, 1, 0])
    assert run(*COMMAND, "--epochs", "20", "-o", "all.npz").exit_code == 0
    run(*COMMAND, "--epochs", "10", "-o", "half.npz")
    run(*COMMAND[:-1], "xor.npz", "--epochs", "10", "--start", "half.npz", "-o", "rest.npz")
    np.testing.assert_equal(load_params("rest.npz"), load_params("all.npz"))
    assert list(np.load("rest.npz")) == ["bpproof-params-version", "W{1}", "W{2}", "b{1}", "b{2}"]


def test_saved_params_keep_their_columns_and_classes(run, save):
    first = bpproof.train(NET, save("a.csv", "age,height,y\n1,2,no\n3,-1,yes\n"))
    first.save("a.npz")
    assert bpproof.train(NET, save("b.csv", "y,height,age\nno,2,1\nyes,-1,3\n"), start="a.npz").first_loss == first.loss
    with pytest.raises(InputError, match="trained on the classes `no`, `yes`"):
        bpproof.train(NET, save("c.csv", "age,height,y\n1,2,no\n3,-1,aye\n"), start="a.npz")


def test_any_names_and_many_members_are_saved(tmp_path):
    model = loads("param file, allow_pickle[2]\nparam θ{l} for l in 0..11\nC = file * sum(allow_pickle) * θ{3}")
    found = bpproof.train(model, epochs=1)
    found.save(tmp_path / "a.npz")
    np.testing.assert_equal(load_params(tmp_path / "a.npz"), found.params)


def test_archives_that_cannot_be_used(run, save):
    np.savez("newer.npz", **{"bpproof-params-version": 2})
    np.savez("pickled.npz", W=np.array([{}]))
    save("text.npz", "W")
    for name, message in {
        "newer": "version 2",
        "pickled": "plain arrays",
        "text": "no .npz",
        "none": "No such",
    }.items():
        with pytest.raises(InputError, match=message):
            load_params(f"{name}.npz")


def test_no_file_is_lost(run, save, tmp_path):
    save("xor.csv", XOR)
    run(*COMMAND, "-o", "a.npz", "--plot", "a.svg")
    os.symlink("xor.csv", "link.npz")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, message in [
        (("-o", "xor.csv"), "never overwritten"),
        (("-o", "link.npz"), "never overwritten"),
        (("--start", "a.npz", "-o", "./a.npz"), "never overwritten"),
        (("-o", "a.npz", "--plot", "a.png"), "end its name with .svg"),
        (("-o", "a.npz", "--plot", "missing/a.svg"), "folder is missing"),
        (("-o", "a.npz", "--plot", "a.svg", "--activation", "identity", "--rate", "50"), "diverged"),
    ]:
        result = run(*COMMAND, *arguments)
        assert (result.exit_code, message in result.stderr) == (2, True), result.output
    with pytest.raises(InputError, match="never overwritten"):
        bpproof.train(mlp([2, 3, 1], "tanh", "quadratic"), "xor.csv", start="a.npz").save("a.npz")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_model_from_a_file(run, save):
    save("xor.csv", XOR)
    save("a.bp", "size n, h\ninput x[n], y, s\nparam U[h,n], v[h]\np = sigmoid(s * v @ tanh(U @ x + 1))\nC = (p - y)^2")
    arguments = "train", "a.bp", "-d", "xor.csv", "--set", "s=2", "--accuracy", "p=y", "--epochs", "900"
    assert "does not settle the size `h`" in run(*arguments).stderr
    assert "accuracy: 100.0% in training" in run(*arguments, "--set", "h=8", "--rate", "1").stdout


@pytest.mark.parametrize("epochs", ["0", "1", "3000"])
def test_the_plot(run, save, epochs):
    save("xor.csv", XOR)
    result = run(*COMMAND, "--epochs", epochs, "--rate", "3", "--holdout", "0.25", "--plot", "a.svg")
    assert (result.exit_code, result.stderr) == (0, "")  # no progress bar in a pipe
    curves = ElementTree.parse("a.svg").findall("{*}polyline")
    training, held_out = (np.array([p.split(",") for p in c.get("points").split()], float) for c in curves)
    assert (training[-1, 1] > training[0, 1]) == (epochs != "0")  # the loss falls, and y runs down the page
    assert held_out[-1, 0] == pytest.approx(training[-1, 0], abs=1)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress(run, save):
    save("xor.csv", XOR)
    ours, theirs = os.openpty()
    subprocess.run([sys.executable, "-m", "bpproof", *COMMAND, "--epochs", "3"], stderr=theirs, check=True)
    shown = os.read(ours, 10_000).decode()
    os.close(ours)
    os.close(theirs)
    assert "100%" in shown
