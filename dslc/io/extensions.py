"""Extensions that promise a format which we lack. Any other, such as .txt or .v2, promises nothing."""

from __future__ import annotations

from pathlib import Path

from dslc.base.errors import ScriptError
from dslc.io.parts import plain_suffix

_MODELS = "pt pth ckpt onnx pb tflite keras gguf ggml mlmodel caffemodel msgpack ubj cbm pkl pickle joblib dill"
_TABLES = (
    "xls xlsx xlsm xlsb xltx ods numbers feather arrow arrows ipc orc avro pq parq lance db sqlite sqlite3 duckdb mdb "
    "accdb dbf sav zsav por dta sas7bdat xpt rds rda rdata fst qs"
)
_ARRAYS = "mat nc nc4 cdf netcdf hdf hdf4 he5 h5ad zarr fits jld2 nii dcm grib tfrecord tfrecords dbdf bson cbor"
_MEDIA = "gif bmp tif tiff webp avif heic ico exr psd wav mp3 flac ogg mp4 avi mov mkv webm"
_DOCUMENTS = "pdf doc docx odt ppt pptx odp"
_ARCHIVES = "zip tar tgz 7z rar xz lzma zst zstd lz4 lzo snappy br"
_BINARY = frozenset(f"{_MODELS} {_TABLES} {_ARRAYS} {_MEDIA} {_DOCUMENTS} {_ARCHIVES}".split())
_MARKUP = "json jsonl ndjson geojson ipynb xml html htm svg yaml yml toml arff pmml graphml gml tex rtf eps pbm pgm ppm"
_TEXT = frozenset(_MARKUP.split())
_COMPRESSIBLE = ("csv", "text", "mm", "libsvm", "npy")
_PYTORCH = (".pt", ".pth", ".ckpt")
_PYTORCH_STARTS = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")  # a zip archive, or a pickle


def require_truthful(path: Path, format_: str, is_scalar: bool) -> None:
    """For a write that names no format. A scalar is its bare text, so a script may compose JSON or HTML by itself."""
    suffix = plain_suffix(path)
    if suffix[1:] in _BINARY or (suffix[1:] in _TEXT and not is_scalar):
        raise ScriptError(
            f"{suffix} is the extension of a format that write does not make",
            "end the name with .csv, .parquet, .npz or .safetensors, or keep it and say what to write with format=",
        )
    if suffix != path.suffix.lower() and format_ not in _COMPRESSIBLE and not is_scalar:
        raise ScriptError(f"the format {format_} is not written compressed", f"leave {path.suffix} out of the name")


def refuse_pytorch(path: Path, is_described: bool) -> None:
    """For a read as text or binary. A script or a .mtd may describe data of its own under such a name."""
    suffix = path.suffix.lower()
    if suffix not in (*_PYTORCH, ".bin") or not path.is_file():
        return
    with path.open("rb") as stream:
        start = stream.read(4)
    if start.startswith(_PYTORCH_STARTS) or (suffix in _PYTORCH and not is_described):
        raise ScriptError(
            "PyTorch's own files are not read, as they hold Python objects",
            "read the model's .safetensors file, or make one in Python: "
            'safetensors.torch.save_file(model.state_dict(), "model.safetensors")',
        )
