"""embed's files, lines and cosines, with the sample model's encoder."""

import pytest

np = pytest.importorskip("numpy")


@pytest.fixture
def embed(onmt, sample_model, sample):
    def run(*arguments, **keywords):
        options = ["-model", sample_model, "-src", sample / "test.en", "-threads", 1]
        return onmt("embed", *options, *arguments, **keywords)

    return run


@pytest.fixture
def vectors(embed, tmp_path):
    def run(*arguments):
        embed(*arguments, "-output", "out.npy")
        return np.load(tmp_path / "out.npy")

    return run


def cosines(a, b):
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def test_rows_are_in_input_order_however_the_work_is_divided(embed, vectors, sample, tmp_path):
    whole = vectors()
    assert whole.shape == (100, 64)
    assert whole.dtype == np.float32
    lines = (sample / "test.en").read_text().splitlines(keepends=True)
    (tmp_path / "reversed").write_text("".join(reversed(lines)))
    for other in (
        vectors("-src", "reversed", "-threads", 3)[::-1],
        vectors("-batch_size", 1),
        np.concatenate([vectors("-shard", f"{k}/3") for k in (1, 2, 3)]),
        np.loadtxt(embed().stdout.splitlines()),
    ):
        np.testing.assert_allclose(other, whole, atol=1e-5)


def test_blank_and_over_long_lines_get_a_row(embed, vectors, tmp_path):
    (tmp_path / "in").write_text("\n" + "dog " * 3000 + "\nA dog.")
    assert "in, line 2: only the first" in embed("-src", "in").stderr
    rows = vectors("-src", "in")
    assert np.isfinite(rows).all()
    assert rows.any(axis=1).tolist() == [False, True, True]
    assert vectors("-src", "/dev/null").shape == (0, 64)


def test_similarity_is_the_cosine_of_the_vectors(embed, vectors, sample):
    printed = np.loadtxt(embed("-tgt", sample / "valid.en", "-similarity").stdout.splitlines())
    expected = cosines(vectors(), vectors("-src", sample / "valid.en"))
    np.testing.assert_allclose(printed, expected, atol=1e-5)


def test_int8_is_close(vectors):
    exact, rough = vectors(), vectors("-precision", "int8")
    assert (exact != rough).any()
    assert cosines(exact, rough).min() > 0.995


@pytest.mark.parametrize(
    "options",
    [
        "-similarity",
        "-tgt in",
        "-tgt in -similarity",
        "-resume auto",
        "-src absent",
        "-shard 4/3",
        "-output a/b.npy",
    ],
)
def test_bad_requests_leave_the_old_file(embed, options, tmp_path):
    (tmp_path / "in").write_text("A dog.\n")
    (tmp_path / "out.npy").write_text("earlier")
    embed("-src", "in", "-output", "out.npy", *options.split(), status=2)
    assert (tmp_path / "out.npy").read_text() == "earlier"
