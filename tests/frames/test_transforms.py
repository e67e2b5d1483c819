"""transformencode and its relatives."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import sparse

from dslc.base.errors import ScriptError
from dslc.frames import transforms
from dslc.frames.specs import TransformSpec
from dslc.values import columns
from dslc.values.frames import Frame
from tests.frames.support import NAN, call, cells_of, frame_of, frames, results, same

NUMBERS = st.lists(st.integers(-20, 20).map(float), min_size=1, max_size=12)


def encode(frame, spec, **options):
    """Also checks that the meta frame encodes the same data alike."""
    matrix, meta = results("transformencode", frame, spec, **options)
    same(call("transformapply", frame, spec, meta, **options), matrix)
    return matrix, meta


def everywhere(step, frame):
    return f"{{ids: true, {step}: {list(range(1, frame.shape.cols + 1))}}}"


@given(frames())
def test_codes_count_by_first_appearance(frame):
    matrix, _ = encode(frame, everywhere("recode", frame))
    for codes, cells in zip(matrix.T, cells_of(frame), strict=True):
        distinct = list(dict.fromkeys(cell for cell in cells if cell is not None))
        same(codes, [NAN if cell is None else distinct.index(cell) + 1 for cell in cells])


@given(frames(), st.sampled_from(["recode", "dummycode"]))
def test_decoding_undoes_encoding(frame, step):
    spec = everywhere(step, frame)
    matrix, meta = encode(frame, spec)
    decoded = call("transformdecode", matrix, spec, meta)
    assert cells_of(call("applySchema", decoded, call("typeof", frame))) == cells_of(frame)


@given(NUMBERS, st.integers(1, 5), st.sampled_from(["equi-width", "equi-height"]))
def test_a_value_lies_in_its_bin_and_decodes_to_the_centre(numbers, bins, method):
    spec = f"{{bin: [{{name: x, method: {method}, numbins: {bins}}}]}}"
    matrix, meta = encode(frame_of(x=[*numbers, None]), spec)
    edges = np.array([entry.split("·") for entry in cells_of(meta)[0]], float)[matrix[:-1, 0].astype(int) - 1]
    assert np.isnan(matrix[-1, 0])
    assert np.all((edges[:, 0] - 1e-9 <= numbers) & (numbers <= edges[:, 1] + 1e-9))
    centres = call("as.matrix", call("transformdecode", matrix, spec, meta))
    np.testing.assert_allclose(centres[:, 0], [*edges.mean(axis=1), NAN], atol=1e-9)


@given(st.integers(-2000, 2000), st.integers(1, 30), st.integers(1, 100), st.sampled_from([1, 10, 100]))
@example(0, 1, 100, 1)
@example(2**52, 1, 8, 1)
def test_a_value_on_an_edge_goes_to_the_lower_bin(low, width, bins, scale):
    edges = (low + width * np.arange(bins + 1)) / scale
    matrix, _ = encode(frame_of(x=edges.tolist()), f"{{bin: [{{name: x, method: equi-width, numbins: {bins}}}]}}")
    same(matrix[:, 0], [1, *range(1, bins + 1)])


def test_nan_in_a_column_of_text_is_a_gap():
    frame = frame_of(x=["NaN", "1", "NaN", "2", "2.0", None])
    same(encode(frame, "{omit: [x]}")[0], [[1], [2], [2]])
    same(encode(frame, "{impute: [{name: x, method: global_mode}]}")[0][:, 0], [2, 1, 2, 2, 2, 2])
    with pytest.raises(ScriptError, match="no values to impute from"):
        encode(frame_of(x=["NaN"]), "{impute: [{name: x, method: global_mean}]}")
    with pytest.raises(ScriptError, match="no numbers to make bins from"):
        encode(frame_of(x=["NaN"]), "{bin: [{name: x, method: equi-width}]}")


def test_constant_fills_of_categories():
    hashed, _ = encode(frame_of(x=[7, None]), "{hash: [x], K: 99, impute: [{name: x, method: constant, value: 7}]}")
    same(hashed, [[8], [8]])
    empty = '{dummycode: [x], impute: [{name: x, method: constant, value: ""}]}'
    same(encode(frame_of(x=["a", None]), empty)[0], [[1], [0]])


def test_values_outside_the_bins_go_to_the_nearest():
    spec = "{bin: [{name: x, method: equi-height, numbins: 2}]}"
    _, meta = encode(frame_of(x=[1, None, None, None, 2, 3, 4]), spec)
    same(call("transformapply", frame_of(x=[-5, 2, 3, 50]), spec, meta), [[1], [1], [2], [2]])


def test_hashes_are_those_of_systemds():
    frame = frame_of(a=["hill", "marsh", None], b=[1.5, -3.25, None], c=[7, -9000000000, None], d=[True, False, None])
    matrix, _ = encode(frame, "{hash: [a, b, c, d], K: 1000}")
    same(matrix, [[626, 537, 8, 2], [740, 465, 406, 1], [NAN] * 4])


def test_fills_are_learnt_once_and_work_beside_other_steps():
    spec = """{dummycode: [colour], recode: [tag], bin: [{name: size, method: equi-width, numbins: 2}], impute: [
        {name: colour, method: global_mode}, {name: size, method: global_mean}, {name: pay, method: global_mean},
        {name: tag, method: constant, value: none}]}"""
    frame = frame_of(colour=["red", "blue", "blue", None], size=[0, 9, 9, None], pay=[1, 2, 6, None], tag=["a"] * 4)
    matrix, meta = encode(frame, spec)
    same(matrix[3], [0, 1, 2, 3, 1])
    new = frame_of(colour=["green", None], size=[1, None], pay=[100, None], tag=["a", None])
    same(call("transformapply", new, spec, meta), [[0, 1, 1, 100, 1], [0, 1, 2, 3, 2]])


@pytest.mark.parametrize("form", ['"meta.csv", format="csv", header=TRUE', '"meta", format="binary"'])
def test_the_meta_frame_survives_a_file(dslc, form):
    printed = dslc.prints(f"""
        F = frame(["a,b", 1, "", 3, "c", "", "c", 8], 4, 2)
        spec = "{{ids: true, dummycode: [1], impute: [{{id: 1, method: global_mode}}, {{id: 2, method: global_mean}}]}}"
        [X, M] = transformencode(target=F, spec=spec)
        write(M, {form})
        print(toString(transformapply(target=F, spec=spec, meta=read({form}, data_type="frame")), decimal=0))""")
    assert printed[:4] == ["1 0 1", "0 1 3", "0 1 4", "0 1 8"]


def test_columns_are_matched_by_name_and_numbers_by_value():
    spec = "{recode: [zip, size]}"
    _, meta = encode(frame_of(zip=["007", "8"], size=[4.0, 5.0]), spec)
    same(call("transformapply", frame_of(size=["5", "4"], zip=["8", "7"]), spec, meta), [[2, 2], [NAN, 1]])


@pytest.mark.parametrize("spec", ["{dummycode: [colour]}", "{ids: true, dummycode: [1]}"])
def test_named_columns_come_in_the_order_that_was_learnt(spec):
    _, meta = encode(frame_of(colour=["red", "blue"], width=[1, 2], height=[10, 20]), spec)
    shuffled = frame_of(height=[30], remark=["new"], colour=["blue"], width=[3])
    same(call("transformapply", shuffled, spec, meta), [[0, 1, 3, 30]])
    for lacking in (frame_of(colour=["red"], height=[30]), frame_of(colour=["red"], depth=[3], height=[30])):
        with pytest.raises(ScriptError, match='lacks the column "width"'):
            call("transformapply", lacking, spec, meta)


def test_columns_go_by_position_where_names_say_nothing():
    spec = "{ids: true, recode: [1]}"
    _, meta = encode(frame_of(colour=["red", "blue"], width=[1, 2]), spec)
    for names in (["C1", "C2"], ["C1", "width"], ["Farbe", "Breite"]):
        same(call("transformapply", frame_of(**dict(zip(names, [["blue"], [3]], strict=True))), spec, meta), [[2, 3]])
    with pytest.raises(ScriptError, match="has 1 column, but the encoding is for 2"):
        call("transformapply", frame_of(C1=["red"]), spec, meta)
    with pytest.raises(ScriptError, match='lacks the column "colour"'):
        call("transformapply", frame_of(Width=[3], Colour=["red"]), spec, meta)


def test_columns_that_share_a_name_keep_their_order():
    frame = frame_of(a=[1], b=[2], c=[3])
    _, meta = encode(Frame(frame.columns, frame.schema, ["x", "x", "y"]), "{}")
    same(call("transformapply", Frame(frame.columns, frame.schema, ["y", "x", "x"]), "{}", meta), [[2, 3, 1]])


def test_text_finds_the_codes_of_booleans():
    _, meta = encode(frame_of(ok=[True, False]), "{recode: [ok]}")
    same(call("transformapply", frame_of(ok=["FALSE", "1", "no"]), "{recode: [ok]}", meta), [[2], [1], [NAN]])


def test_bag_of_words_and_embeddings():
    spec = "{bag_of_words: [text]}"
    matrix, meta = encode(frame_of(n=[7, 8, 9], text=["The cat, the hat", None, "hat2cat"]), spec)
    same(matrix, [[7, 2, 1, 1], [8, 0, 0, 0], [9, 0, 1, 1]])
    same(call("transformcolmap", meta, spec), [[1, 1, 1], [2, 2, 4]])
    words, vectors = frame_of(n=[1, 2], text=["hat", "dog"]), np.arange(6.0).reshape(3, 2)
    with pytest.raises(ScriptError, match="3 codes, but the embedding has only 2 rows"):
        call("transformapply", words, "{word_embedding: [text]}", meta, vectors[:2])
    same(call("transformapply", words, "{word_embedding: [text]}", meta, vectors), [[1, 4, 5], [2, 0, 0]])


def test_a_udf_gets_the_encoded_column():
    script = "twice = function(matrix[double] X) return (matrix[double] Y) { Y = 2 * X }"
    spec = "{dummycode: [a], udf: {name: twice, ids: [1]}}"
    same(encode(frame_of(a=["x", "y"], b=[1, 1]), spec, script=script)[0], [[2, 0, 1], [0, 2, 1]])
    with pytest.raises(ScriptError, match="must keep the size of column a, 2x2, but gave 2x1"):
        encode(frame_of(a=["x", "y"]), spec, script=script.replace("2 * X", "rowSums(X)"))


def test_the_categorical_mask():
    spec = "{ids: true, recode: [1], hash: [3], K: 3, dummycode: [3]}"
    _, meta = encode(frame_of(a=["x"], b=[1], c=["y"]), spec)
    same(call("getCategoricalMask", meta, spec), [[1, 0, 1, 1, 1]])


def test_many_categories_stay_sparse():
    rows = 100_000
    frame = Frame([columns.objects(map(str, range(rows))), np.arange(rows) % 2], ["STRING", "INT64"])
    spec = TransformSpec("{dummycode: [C1], omit: [C2]}", frame.names)
    matrix, meta = transforms.encode(frame, spec, call=None, on_threads=map)
    assert sparse.issparse(matrix)
    assert (matrix.shape, matrix.nnz) == ((rows, rows + 1), rows * 1.5)
    assert cells_of(transforms.decode(matrix, spec, meta)) == cells_of(frame)


def test_loose_json():
    frame = frame_of(**{"sale price": [1, 2], "2020": ["a", "b"], "it's": ["c", "c"]})
    same(encode(frame, """{'recode': [sale price, 2020, "it's",], ids: false,}""")[0], [[1, 1, 1], [2, 2, 1]])


def test_a_position_past_the_last_column_gets_a_note(dslc):
    outcome = dslc.script('[X, M] = transformencode(target=as.frame("a"), spec="{ids: true, recode: [1, 3]}")')
    assert outcome.status == 0
    assert "column 3 is outside a 1x1 frame" in outcome.err


def test_a_folder_from_systemml(dslc):
    files = {
        "column.names": "town,size\n",
        "Recode/town.map": '"York",2,5\n"Bath, UK",1,3\n',
        "Bin/size.bin": "2,0.0,10.0,5.0,2\n",
        "Impute/town.impute": '1,"York"',
    }
    for name, text in files.items():
        Path("old", name).parent.mkdir(exist_ok=True, parents=True)
        Path("old", name).write_text(text)
    spec = """{recode: {attributes: [1]}, bin: {attributes: [2], numbins: [2], methods: [1]},
        impute: {attributes: [1], methods: [2], constants: [null]}}"""
    meta = call("transformmeta", spec, "old")
    same(call("transformapply", frame_of(town=["Bath, UK", None], size=[5, 6]), spec, meta), [[1, 1], [2, 2]])
    with pytest.raises(ScriptError, match="has 2 bins for column size, and the spec 3"):
        call("transformmeta", spec.replace("numbins: [2]", "numbins: [3]"), "old")
    with pytest.raises(ScriptError, match="cannot hold hash"):
        call("transformmeta", "{hash: [town], K: 2}", "old")
    with pytest.raises(ScriptError, match=r"cannot read new.column\.names"):
        call("transformmeta", spec, "new")
    Path("old/Bin/size.bin").write_text("2,0.0")
    with pytest.raises(ScriptError, match=r"size\.bin is damaged"):
        call("transformmeta", spec, "old")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("{}", 'row 1 of column town: "York" is not a number'),
        ("spec.json", "must be JSON in { }"),
        ("{recode: [town}", "not JSON"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        ("{recod: [town]}", 'unknown key "recod"'),
        ("{recode: [twon]}", 'the column "twon"'),
        ("{recode: town}", "must be a list"),
        ("{ids: true, recode: [town]}", "names the column town"),
        ("{ids: true, recode: [0]}", "column 0"),
        ("{hash: [town]}", 'needs "K"'),
        ("{recode: [town], hash: [town], K: 2}", "both recode and hash of column town"),
        ("{bin: [{name: size, method: equi-width, numbins: 0}]}", "at least 1"),
        ("{bin: [{name: size, method: widest}]}", 'unknown method "widest"'),
        ("{recode: [town], impute: [{name: town, method: global_mean}]}", "cannot have both"),
        ("{recode: [town], impute: [{name: size, method: constant, value: big}]}", '"big" is not a number'),
        ("{word_embedding: [town]}", "needs the vectors"),
    ],
)
def test_bad_specs(spec, message):
    with pytest.raises(ScriptError, match=re.escape(message)):
        results("transformencode", frame_of(town=["York"], size=[1]), spec)


def test_a_meta_frame_or_matrix_that_does_not_fit():
    frame = frame_of(town=["York", "Bath"], size=[1, 2])
    _, meta = encode(frame, "{dummycode: [town]}")
    with pytest.raises(ScriptError, match="how to bin column size"):
        call("transformapply", frame, "{recode: [town], bin: [{name: size, method: equi-width}]}", meta)
    with pytest.raises(ScriptError, match="how to recode column size"):
        call("transformapply", frame, "{recode: [town, size]}", meta)
    with pytest.raises(ScriptError, match="how to impute column size"):
        call("transformapply", frame, "{recode: [town], impute: [{name: size, method: global_mean}]}", meta)
    with pytest.raises(ScriptError, match="how to hash column town"):
        call("transformapply", frame, "{hash: [town], K: 2}", frame_of(town=["0"]))
    with pytest.raises(ScriptError, match="has no column for town"):
        call("transformapply", frame, "{recode: [town]}", Frame(meta.columns, meta.schema))
    with pytest.raises(ScriptError, match="has 2 columns, but this encoding gives 3"):
        call("transformdecode", np.ones((1, 2)), "{dummycode: [town]}", meta)
    with pytest.raises(ScriptError, match="has 1 column, but this encoding gives 2"):
        call("transformdecode", np.ones((1, 1)), "{recode: [town]}", meta)


def test_a_frame_with_no_rows():
    frame = frame_of(town=["York"], size=[1])
    spec = "{dummycode: [town], omit: [size]}"
    _, meta = encode(frame, spec)
    empty = frame.with_rows(slice(0))
    assert encode(empty, spec)[0].shape == (0, 1)
    assert call("transformdecode", call("transformapply", empty, spec, meta), spec, meta).shape == (0, 2)
