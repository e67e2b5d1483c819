"""Exports DML functions, and holds ONNX Runtime's results against ours."""

import numpy as np
import onnx
import onnxruntime

from tests.running import Module

FILE = "model.onnx"


def loaded(file=FILE):
    onnx.checker.check_model(file, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def run(model, *inputs):
    return model.run(None, {each.name: X.astype("f4") for each, X in zip(model.get_inputs(), inputs, strict=True)})


def flat(values):
    return [leaf for each in values for leaf in (flat(each) if isinstance(each, list) else [np.array(each, ndmin=2)])]


def normal(*widths):
    """Makes inputs of these widths for any number of rows."""
    return lambda rows: [np.random.default_rng([rows, at]).normal(size=(rows, k)) for at, k in enumerate(widths)]


def assert_agrees(text, inputs, example=2, rows=(1, 5), **settings):
    """The text defines `predict(model, ...)`, and `make()`, which gives the model."""
    module = Module(text, **settings)
    (weights,) = module.call("make")
    module.call("writeOnnx", "predict", FILE, weights, *inputs(example))
    model = loaded()
    for count in rows:
        wanted = flat(module.call("predict", weights, *inputs(count)))
        for theirs, ours in zip(run(model, *inputs(count)), wanted, strict=True):
            assert theirs.shape == ours.shape
            np.testing.assert_allclose(theirs, ours, rtol=1e-4, atol=1e-4)
    return model


def script(body, make="model = list(rand(rows=6, cols=6, min=-1, seed=1))", inputs="X", sources=()):
    head = "".join(f'source("nn/{path}.dml") as {path.rpartition("/")[2]}\n' for path in sources)
    parameters = ", ".join(f"matrix[double] {name}" for name in inputs.split())
    return f"""{head}make = function() return (list[unknown] model) {{ {make} }}
predict = function(list[unknown] model, {parameters}) return (list[unknown] out) {{
{body}
}}
"""
